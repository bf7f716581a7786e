#include "ops/containers/containers.hpp"

#include <algorithm>

#include "base/elements.hpp"

namespace supple::ops {
namespace {

using namespace ir;

void keep_inputs(supple::Call call) {
  for (int index = 0; Item & item : handles_of(call.output(0)))
    item = ObjectStore::current().add(call.input(index++));
}

void fetch_item(supple::Call call) {
  const std::span items = handles_of(call.input(0));
  const int64_t position = integer_at(call.input(1).data(), call.input(1).type(), 0);
  require<RunError>(-std::ssize(items) <= position && position < std::ssize(items),
                    "position {} is out of range for a sequence of {}", position, items.size());
  const Tensor& item = *items[position < 0 ? position + std::ssize(items) : position];
  std::copy_n(static_cast<const std::byte*>(item.data()), item.size_in_bytes(),
              static_cast<std::byte*>(call.set_output(0, item.type(), item.shape()).data()));
}

Values optional_operator(const Call& call) {
  if (call[0] && call[0].type() == DataType::optional) fail<ModelError>("an optional cannot hold another");
  return {pack(call.module, DataType::optional, call[0] ? call.inputs : Values())};
}

Values has_element_operator(const Call& call) {
  const Dim count = !call[0] ? 0 : call[0].type() == DataType::optional ? call[0].count() : 1;
  return {number(call.module, count, DataType::boolean)};
}

Values get_element_operator(const Call& call) {
  if (call[0].type() != DataType::optional) return call.inputs;
  call.module.require(not_equal(call[0].count(), 0), "the optional has no value");
  return {item_at(call[0], number(call.module, 0))};
}

}  // namespace

void require_container(Value x, DataType type) {
  require<ModelError>(x.type() == type && x.rank() == 1, "a {} is needed, not {}", type, x.type());
}

Value with_items(Value container, std::shared_ptr<const Items> items) {
  const Value value = container.module().emit(Reshape{}, {container}, container.type(), container.shape());
  value.set_items(std::move(items));
  return value;
}

Value pack(Module& module, DataType type, const Values& items) {
  Items known{.list = items};
  for (const Value item : items) {
    known.form ? void(known.form->admit(Form(item))) : void(known.form.emplace(item));
  }
  const Value container =
      items.empty() ? constant(module, Tensor(type, {0}))
                    : run_on_host(module, "Pack", items, {exact(type, {std::ssize(items)})}, keep_inputs)[0];
  container.set_items(std::make_shared<Items>(std::move(known)));
  return container;
}

const Values* list_of(Value container) {
  return container.items() && container.items()->list ? &*container.items()->list : nullptr;
}

Value item_at(Value container, Value position) {
  Module& module = container.module();
  const std::shared_ptr<const Items> items = container.items();
  if (const Values* list = list_of(container); list != nullptr && position.depends() == Depends::nothing) {
    const int64_t index = module.integers(position)[0];
    require<ModelError>(-std::ssize(*list) <= index && index < std::ssize(*list),
                        "position {} is out of range for a sequence of {}", index, list->size());
    return (*list)[index < 0 ? index + std::ssize(*list) : index];
  }
  if (items && items->at) return items->at(position);
  return make_on_host("Item", {container, position}, items ? items->form : std::nullopt, fetch_item);
}

Value make_on_host(const char* name, const Values& inputs, const std::optional<Form>& form,
                   std::function<void(supple::Call)> run) {
  Module& module = inputs[0].module();
  if (!form || form->opaque) return run_on_host(module, name, inputs, {of_any_rank()}, std::move(run))[0];
  Shape shape;
  for (const auto& size : form->sizes) shape.push_back(size.value_or(0));
  const bool is_exact = std::ranges::all_of(form->sizes, &std::optional<Dim>::has_value);
  const HostResult result =
      is_exact ? exact(form->type, shape) : unbounded(form->type, static_cast<int>(shape.size()));
  Value value = run_on_host(module, name, inputs, {result}, std::move(run))[0];
  for (int axis = 0; axis < value.rank(); ++axis) shape[axis] = form->sizes[axis].value_or(value.size(axis));
  if (shape != value.shape()) value = module.emit(Expand{}, {value}, value.type(), shape);
  value.set_items(form->items);
  return value;
}

void add_containers(Registry& ops) {
  constexpr Signature may_lack_input{
      .since = 15, .inputs = 0, .optional = 1, .on_host = true, .containers = true};
  ops.add("Optional", may_lack_input, optional_operator);
  ops.add("OptionalHasElement", may_lack_input, has_element_operator);
  ops.add("OptionalGetElement", {.since = 15, .on_host = true, .containers = true}, get_element_operator);
  add_sequences(ops);
  add_maps(ops);
}

}  // namespace supple::ops

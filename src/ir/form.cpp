#include "ir/form.hpp"

namespace supple::ir {
namespace {

/// Returns whether that changed anything.
bool admit_items(std::shared_ptr<const Items>& items, const std::shared_ptr<const Items>& other) {
  if (!items || (other && !other->form)) return false;
  std::optional<Form> form = other ? items->form : std::nullopt;
  if (form && !form->admit(*other->form)) return false;
  items = other ? std::make_shared<Items>(Items{form ? form : other->form}) : nullptr;
  return true;
}

}  // namespace

Form::Form(Value value, int first_local)
    : type(value.type()),
      opaque(value.opaque()),
      sizes(value.shape().begin(), value.shape().end()),
      items(value.items()) {
  forget(first_local);
}

void Form::forget(int first_local) {
  for (std::optional<Dim>& size : sizes) {
    if (size && size->newest_symbol() >= first_local) size.reset();
  }
  if (!items) return;
  Items kept{items->form};
  if (kept.form) kept.form->forget(first_local);
  items = std::make_shared<Items>(std::move(kept));
}

bool Form::admit(const Form& other) {
  if (opaque) return false;
  if (other.opaque || other.type != type || other.sizes.size() != sizes.size()) return opaque = true;
  bool changed = admit_items(items, other.items);
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] && sizes[axis] != other.sizes[axis]) {
      sizes[axis].reset();
      changed = true;
    }
  }
  return changed;
}

std::optional<std::vector<bool>> Form::changing() const {
  std::vector<bool> changes;
  for (const auto& size : sizes) changes.push_back(!size);
  return opaque ? std::nullopt : std::optional(changes);
}

void Form::admit(const std::optional<std::vector<bool>>& changes) {
  opaque = opaque || !changes;
  for (std::size_t axis = 0; changes && axis < std::min(sizes.size(), changes->size()); ++axis) {
    if ((*changes)[axis]) sizes[axis].reset();
  }
}

Value Form::make(Module& module, Node* producer) const {
  if (opaque) return module.add_opaque(producer, type);
  Shape shape;
  for (const auto& size : sizes) shape.push_back(size ? *size : module.symbols().add_late({0, max_size}));
  const Value value = module.add_value(producer, type, std::move(shape));
  value.set_items(items);
  return value;
}

std::shared_ptr<const Items> either(const std::shared_ptr<const Items>& a,
                                    const std::shared_ptr<const Items>& b) {
  std::shared_ptr<const Items> items = a ? std::make_shared<Items>(Items{a->form}) : nullptr;
  admit_items(items, b);
  return items;
}

}  // namespace supple::ir

#include <algorithm>
#include <utility>

#include "ops/containers/containers.hpp"

namespace supple::ops {
namespace {

using namespace ir;

Dim length_of(Value sequence) {
  require_container(sequence, DataType::sequence);
  return sequence.size(0);
}

Value as_position(Value x) {
  require<ModelError>(is_signed_integer(x.type()), "the position is {}, but must be an integer", x.type());
  return as_scalar(x, "the position");
}

/// A position that is at most `last`, counted from the start.
Dim resolve_position(Value position, Dim length, Dim last) {
  Module& module = position.module();
  const Dim given = module.read_scalar(as_position(position));
  module.require(both(less_equal(-length, given), less_equal(given, last)),
                 "position {} is out of range for a sequence of {}", {given, length});
  return select(less(given, 0), given + length, given);
}

Value sequence_of(Module& module, const Values& items) {
  for (const Value item : items) {
    if (item.opaque()) continue;
    require<ModelError>(item.type() != DataType::sequence && item.type() != DataType::optional,
                        "a sequence holds tensors, not a {}", item.type());
    require<ModelError>(items[0].opaque() || item.type() == items[0].type(),
                        "a sequence cannot hold both {} and {}", items[0].type(), item.type());
  }
  return pack(module, DataType::sequence, items);
}

/// Puts `added` in the place of `removed` items from `position` on.
Value splice(Value sequence, Dim position, int removed, const Values& added) {
  Module& module = sequence.module();
  const Values* list = list_of(sequence);
  if (list != nullptr && std::ssize(*list) < max_listed_items && position.is_constant()) {
    Values items = *list;
    const auto place = items.begin() + *position.constant();
    items.insert(items.erase(place, place + removed), added.begin(), added.end());
    return sequence_of(module, items);
  }
  const Value middle = sequence_of(module, added);
  if (const auto& held = sequence.items(); held && held->form && !added.empty()) {
    require<ModelError>(held->form->opaque || added[0].opaque() || held->form->type == added[0].type(),
                        "a sequence cannot hold both {} and {}", held->form->type, added[0].type());
  }
  const Dim rest = position + removed;
  const Value handles =
      concat({slice(sequence, 0, 0, position), middle, slice(sequence, 0, rest, sequence.size(0) - rest)}, 0);
  return with_items(handles, either(sequence.items(), middle.items()));
}

Expansion empty_operator(Attributes& attributes) {
  attributes.type("dtype");
  return [](const Call& call) -> Values { return {sequence_of(call.module, {})}; };
}

Values insert_operator(const Call& call) {
  const Dim length = length_of(call[0]);
  return {splice(call[0], call[2] ? resolve_position(call[2], length, length) : length, 0, {call[1]})};
}

Values erase_operator(const Call& call) {
  const Dim length = length_of(call[0]);
  return {splice(call[0], resolve_position(call[1] ? call[1] : number(call.module, -1), length, length - 1),
                 1, {})};
}

Values at_operator(const Call& call) {
  require_container(call[0], DataType::sequence);
  return {item_at(call[0], as_position(call[1]))};
}

/// A dense tensor as rows, each of which has all from `axis` on.
struct Rows {
  Rows(const Tensor& tensor, int axis)
      : count(tensor.size() == 0 ? 0 : element_count(std::span(tensor.shape()).first(axis), tensor.type())),
        bytes(count == 0 ? 0 : tensor.size_in_bytes() / count),
        data(static_cast<std::byte*>(tensor.data())) {}

  std::byte* operator[](int64_t row) const { return data + row * bytes; }

  int64_t count;
  int64_t bytes;
  std::byte* data;
};

/// Inputs: the tensor, and the length of each part.
void split_on_host(supple::Call call, int axis, bool keeps_axis) {
  const Tensor x = call.input(0);
  const std::span lengths = call.input(1).values<int64_t>();
  int64_t rest = x.shape()[axis];
  for (const int64_t length : lengths) rest = length < 0 || length > rest ? -1 : rest - length;
  if (rest != 0) fail<RunError>("the lengths {} do not add up to {}", to_string(lengths), x.shape()[axis]);

  const Rows source(x, axis);
  int64_t offset = 0;
  for (const int64_t* length = lengths.data(); Item & item : handles_of(call.output(0))) {
    Tensor::Shape shape = x.shape();
    shape[axis] = *length++;
    if (!keeps_axis) shape.erase(shape.begin() + axis);
    item = ObjectStore::current().add(x.type(), std::move(shape));
    const Rows part(*item, axis);
    for (int64_t row = 0; row < part.count; ++row) std::copy_n(source[row] + offset, part.bytes, part[row]);
    offset += part.bytes;
  }
}

struct Split {
  Value x;
  int axis = 0;
  bool keeps_axis = true;

  Value part(Dim start, Dim length) const {
    const Value piece = slice(x, axis, start, length);
    return keeps_axis ? piece : squeeze(piece, axis);
  }

  Value listed(const Shape& lengths) const {
    Values parts;
    Dim start = 0;
    for (const Dim length : lengths) start = start + length;
    x.module().require(equal(start, x.size(axis)), "the lengths {} do not add up to {}",
                       {lengths, x.size(axis)});
    start = 0;
    for (const Dim length : lengths) parts.push_back(part(std::exchange(start, start + length), length));
    return sequence_of(x.module(), parts);
  }

  /// `length` is that of every part, if they have the same.
  Value unlisted(Value lengths, std::optional<Dim> length, std::function<Value(Value)> at = nullptr) const {
    Form form(x);
    form.sizes[axis] = length;
    if (!keeps_axis) form.sizes.erase(form.sizes.begin() + axis);
    const Value sequence = run_on_host(
        x.module(), "Split", {x, lengths}, {exact(DataType::sequence, lengths.shape())},
        [axis = axis, keeps = keeps_axis](supple::Call call) { split_on_host(call, axis, keeps); })[0];
    sequence.set_items(std::make_shared<Items>(Items{std::move(form), std::nullopt, std::move(at)}));
    return sequence;
  }

  Value by_lengths(Value lengths) const {
    const int64_t count = lengths.count().constant().value_or(INT64_MAX);
    return count <= max_listed_items ? listed(read_sizes(lengths))
                                     : unlisted(cast(lengths, DataType::int64), {});
  }

  Value in_chunks(Dim chunk) const {
    Module& module = x.module();
    module.require(less(0, chunk), "split is {}, but must be positive", {chunk});
    const Dim size = x.size(axis);
    chunk = min(max(chunk, 1), max_size);
    const Dim count = ceil_divide(size, chunk);
    const auto length_at = [=](Dim index) { return max(min(chunk, size - index * chunk), 0); };
    if (count.constant().value_or(INT64_MAX) <= max_listed_items) {
      Shape lengths;
      for (int64_t i = 0; i < *count.constant(); ++i) lengths.push_back(length_at(i));
      return listed(lengths);
    }
    const Value step = number(module, chunk);
    const Value lengths = ir::apply(Formula::Min, number(module, size) - iota(module, count) * step, step);
    if (chunk == 1) {
      // A loop takes these with no word from the host.
      return unlisted(lengths, 1, [*this](Value position) {
        return take(x, keeps_axis ? unsqueeze(position, 0) : position, axis);
      });
    }
    return unlisted(lengths, {}, [=, *this](Value position) {
      const Dim index = resolve_position(position, count, count - 1);
      return part(index * chunk, length_at(index));
    });
  }
};

Expansion split_operator(Attributes& attributes) {
  const int64_t axis = attributes.integer("axis", 0);
  const bool keeps_axis = attributes.flag("keepdims", true);
  return [=](const Call& call) -> Values {
    const Value lengths = call[1];
    const Split split{call[0], resolve_axis(axis, call[0].rank()), keeps_axis || lengths};
    if (!lengths) return {split.in_chunks(1)};
    if (!is_integer(lengths.type()) || lengths.rank() > 1)
      fail<ModelError>("split is {} {}, but must be an integer or a list", lengths.type(),
                       to_string(lengths.shape()));
    return {lengths.rank() == 0 ? split.in_chunks(call.module.read_scalar(lengths))
                                : split.by_lengths(lengths)};
  };
}

void join_on_host(supple::Call call, int64_t given_axis, bool stacks) {
  const std::span items = handles_of(call.input(0));
  require<RunError>(!items.empty(), "the sequence is empty");
  const Tensor& first = *items[0];
  require<RunError>(!is_container(first.type()), "tensors are needed, not a {}", first.type());
  const auto rank = static_cast<int64_t>(first.shape().size()) + (stacks ? 1 : 0);
  require<RunError>(-rank <= given_axis && given_axis < rank, "axis {} is out of range for {} axes",
                    given_axis, rank);
  const auto axis = static_cast<int>(given_axis < 0 ? given_axis + rank : given_axis);

  int64_t total = 0;
  for (const Item item : items) {
    bool fits = item->type() == first.type() && item->shape().size() == first.shape().size();
    for (int i = 0; fits && i < std::ssize(first.shape()); ++i)
      fits = item->shape()[i] == first.shape()[i] || (i == axis && !stacks);
    if (!fits) {
      fail<RunError>("cannot concatenate {} {} and {} {} along axis {}", first.type(),
                     to_string(first.shape()), item->type(), to_string(item->shape()), axis);
    }
    total = std::min(total + (stacks ? 1 : item->shape()[axis]), max_size + 1);
  }
  Tensor::Shape shape = first.shape();
  stacks ? void(shape.insert(shape.begin() + axis, total)) : void(shape[axis] = total);

  const Rows target(call.set_output(0, first.type(), shape), axis);
  for (int64_t offset = 0; const Item item : items) {
    const Rows part(*item, axis);
    for (int64_t row = 0; row < part.count; ++row) std::copy_n(part[row], part.bytes, target[row] + offset);
    offset += part.bytes;
  }
}

Expansion concat_operator(Attributes& attributes) {
  const auto axis = attributes.get<int64_t>("axis");
  const bool stacks = attributes.flag("new_axis");
  return [=](const Call& call) -> Values {
    const Dim length = length_of(call[0]);
    call.module.require(not_equal(length, 0), "the sequence is empty");
    std::optional<Form> form = call[0].items() ? call[0].items()->form : std::nullopt;
    if (form && !form->opaque) {
      require<ModelError>(!is_container(form->type), "tensors are needed, not a {}", form->type);
      const int along = resolve_axis(axis, static_cast<int>(form->sizes.size()) + (stacks ? 1 : 0));
      if (const Values* list = list_of(call[0])) {
        Values parts = *list;
        for (Value& part : parts) part = stacks ? unsqueeze(part, along) : part;
        return {concat(std::move(parts), along)};
      }
      if (stacks) form->sizes.insert(form->sizes.begin() + along, 1);
      if (std::optional<Dim>& size = form->sizes[along]) size = *size * length;
    }
    return {
        make_on_host("Join", call.inputs, form, [=](supple::Call run) { join_on_host(run, axis, stacks); })};
  };
}

Expansion map_operator(Attributes& attributes) {
  const Body* body = attributes.get<const Body*>("body");
  require_counts(*body, attributes.input_count(), attributes.output_count());
  return [=](const Call& call) {
    Module& module = call.module;
    const Dim length = length_of(call[0]);
    for (const Value input : call.inputs) {
      if (!is_container(input.type())) continue;
      module.unify(length, length_of(input), "the sequences have the lengths {} and {}",
                   {length, input.size(0)});
    }
    const auto trip = [&](Value position, Values results) {
      Values samples = call.inputs;
      for (Value& sample : samples) sample = is_container(sample.type()) ? item_at(sample, position) : sample;
      for (std::size_t i = 0; const Value item : call.expand(*body, samples)) {
        results[i] = splice(results[i], results[i].size(0), 0, {item});
        ++i;
      }
      return Trip{results};
    };
    return loop(module, length, Values(body->declared_outputs.size(), sequence_of(module, {})), trip, {},
                body);
  };
}

constexpr Signature signature(int inputs, int optional = 0) {
  return {.since = 11, .inputs = inputs, .optional = optional, .on_host = true, .containers = true};
}

}  // namespace

void add_sequences(Registry& ops) {
  constexpr int many = Signature::many;
  ops.add("SequenceEmpty", signature(0), empty_operator);
  ops.add("SequenceConstruct", signature(1, many),
          [](const Call& call) { return Values{sequence_of(call.module, call.inputs)}; });
  ops.add("SequenceLength", signature(1),
          [](const Call& call) { return Values{number(call.module, length_of(call[0]))}; });
  ops.add("SequenceAt", signature(2), at_operator);
  ops.add("SequenceInsert", signature(2, 1), insert_operator);
  ops.add("SequenceErase", signature(1, 1), erase_operator);
  ops.add("SplitToSequence", {.since = 11, .optional = 1, .on_host = true}, split_operator);
  ops.add("ConcatFromSequence", signature(1), concat_operator);
  ops.add("SequenceMap",
          {.since = 17, .optional = many, .outputs = many, .on_host = true, .containers = true},
          map_operator);
}

}  // namespace supple::ops

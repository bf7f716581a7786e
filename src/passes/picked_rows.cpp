// Work along rows of which a Gather picks a few is done for those alone: the end token of each sentence, the
// positions that are masked for a prediction.

#include <algorithm>
#include <ranges>
#include <utility>

#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {
namespace {

using namespace ir;

/// Enough for the residual connections of a layer, each of which joins two Gathers into one.
constexpr int max_rounds = 4;

Dim rows_of(Value x) { return count_before(x.shape(), x.rank() - 1); }

Shape with_columns(Shape shape, Dim columns) {
  shape.back() = columns;
  return shape;
}

/// Whether its rows are the positions of a batch of sequences, perhaps flattened. From a plain table, as of a
/// graph's nodes, a Gather often takes more rows than there are.
bool holds_sequences(Value x) {
  const Dim rows = rows_of(x);
  return x.rank() > 2 || (!rows.is_constant() && rows.polynomial()->terms.back().factors.size() > 1);
}

bool picks_whole_rows(Value value) {
  const auto* op = value.as<Gather>();
  if (op == nullptr || value.rank() == 0 || op->sources.size() < 2) return false;
  const int last = value.rank() - 1;
  return op->sources.back() == last && std::ranges::count(op->sources, last) == 1 &&
         value.size(-1) == value.input(0).size(-1) &&
         std::ranges::all_of(value.producer()->inputs | std::views::drop(1),
                             [](Value index) { return index.rank() == 0 || index.size(-1) == 1; });
}

/// Which of its inputs have a row for each of its own; nothing unless it works row by row.
std::optional<std::vector<bool>> inputs_by_rows(Value work) {
  const Node& node = *work.producer();
  if (node.has_effects() || moves_elements(node) || node.as<Attention>() != nullptr) return std::nullopt;
  std::vector<bool> by_rows(node.inputs.size());
  for (int axis = 0; axis + 1 < work.rank(); ++axis) {
    const std::optional<InputAxes> axes = axes_along(node, axis);
    if (!axes) return std::nullopt;
    for (std::size_t i = 0; i < by_rows.size(); ++i)
      by_rows[i] = by_rows[i] || ((*axes)[i] && work.size(axis) != 1);
  }
  const bool has_one_matrix = node.as<MatMul>() == nullptr || work.input(1).rank() == 2;
  return has_one_matrix && std::ranges::contains(by_rows, true) ? std::optional(by_rows) : std::nullopt;
}

Value pick_rows_first(Value value, const Uses& uses) {
  if (!picks_whole_rows(value)) return {};
  const Value data = value.input(0);
  Value work = data;
  while (work.as<Reshape>() != nullptr && uses.is_private(work) && work.input(0).rank() > 1 &&
         work.input(0).size(-1) == data.size(-1)) {
    work = work.input(0);
  }
  if (work.producer() == nullptr || !uses.is_private(work) || work.depends() != Depends::data) return {};
  if (!holds_sequences(data) && !holds_sequences(work)) return {};
  const auto by_rows = inputs_by_rows(work);
  Module& module = value.module();
  if (!by_rows || !rows_of(value).known_at_entry() || !rows_of(data).known_at_entry() ||
      rows_of(value) == rows_of(data) ||
      !module.assume(both(less_equal(rows_of(value), rows_of(data)), less(0, data.size(-1))))) {
    return {};
  }
  Values inputs = work.producer()->inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Value& x = inputs[i];
    if (!x || x.rank() == 0) continue;
    const Dim columns = x.size(-1);
    if ((*by_rows)[i]) {
      Values operands = value.producer()->inputs;
      operands[0] =
          reshaped(expanded(x, with_columns(work.shape(), columns)), with_columns(data.shape(), columns));
      x = module.emit(value.producer()->operation, std::move(operands), x.type(),
                      with_columns(value.shape(), columns));
    } else if (tape_of(work.producer()->operation) != nullptr &&
               i >= first_tape_input(work.producer()->operation)) {
      x = reshaped(x, {columns});
    }
  }
  Operation operation = work.producer()->operation;
  if (auto* reduction = std::get_if<Reduce>(&operation)) reduction->axes = {value.rank() - 1};
  return module.emit(std::move(operation), std::move(inputs), value.type(), value.shape());
}

}  // namespace

void push_gathers_up(Module& module) {
  bool has_moved = true;
  for (int round = 0; round < max_rounds && std::exchange(has_moved, false); ++round) {
    const auto rule = [&](Value value, const Uses& uses) {
      const Value result = pick_rows_first(value, uses);
      has_moved = has_moved || result;
      return result;
    };
    rewrite(module, {rule});
    if (has_moved) rewrite(module, {simplify_view, merge_repeats()});
  }
}

}  // namespace supple::passes

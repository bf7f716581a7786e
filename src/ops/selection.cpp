// Operators that pick elements by their values.

#include <algorithm>
#include <compare>
#include <numeric>

#include "ops/common.hpp"
#include "ops/host.hpp"
#include "ops/text/text.hpp"

namespace supple::ops {
namespace {

using namespace ir;

Values non_zero(const Call& call) {
  const Value x = call[0];
  if (x.type() != DataType::string) return {locate(cast(x, DataType::boolean))};
  return {locate(apply(Formula::Not, equal_strings(x, scalar(call.module, x.type(), 0))))};
}

Expansion compress_operator(Attributes& attributes) {
  return [named_axis = attributes.find<int64_t>("axis")](const Call& call) -> Values {
    require_rank_at_least(call[0], 1, "input");
    require_rank(call[1], 1, "condition");
    require_type(call[1], DataType::boolean, "condition");
    const Value x = named_axis ? call[0] : flatten_from(call[0], 0);
    return {take(x, squeeze(locate(call[1]), 0), resolve_axis(named_axis.value_or(0), x.rank()))};
  };
}

Expansion top_k_operator(Attributes& attributes) {
  const int64_t named_axis = attributes.integer("axis", -1);
  const Top how{attributes.flag("largest", true), attributes.flag("sorted", true)};
  const auto k = attributes.opset() < 10 ? std::optional(attributes.get<int64_t>("k")) : std::nullopt;
  return [=](const Call& call) -> Values {
    const Value x = call[0];
    const int axis = resolve_axis(named_axis, x.rank());
    const int last = x.rank() - 1;
    require<ModelError>(k || call[1], "the input K is missing");
    require_type(call[1], DataType::int64, "K");
    const Dim count = k ? *k : call.module.read_scalar(call[1]);
    const Value positions = move_axis(top(move_axis(x, axis, last), count, how), last, axis);
    return {gather_along(x, positions, axis, positions.shape()), positions};
  };
}

/// NaN comes last, and equals itself.
template <class T>
std::weak_ordering compare(const T& a, const T& b) {
  const auto order = a <=> b;
  if (order == std::partial_ordering::unordered)
    return (a != a) <=> (b != b);  // NOLINT(misc-redundant-expression)
  return std::is_lt(order)   ? std::weak_ordering::less
         : std::is_gt(order) ? std::weak_ordering::greater
                             : std::weak_ordering::equivalent;
}

std::weak_ordering compare(const String& a, const String& b) { return a.view() <=> b.view(); }

/// Finds a matrix's equal rows. Outputs: the first row of each kind, each row's kind, and each kind's count.
template <class T>
void group_rows(supple::Call call, bool sorted) {
  const Tensor x = call.input(0);
  const int64_t width = x.shape()[1];
  const auto compare_rows = [width, data = x.values<T>().data()](int64_t a, int64_t b) {
    return std::lexicographical_compare_three_way(data + a * width, data + (a + 1) * width, data + b * width,
                                                  data + (b + 1) * width,
                                                  [](const T& p, const T& q) { return compare(p, q); });
  };
  std::vector<int64_t> order(x.shape()[0]);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return std::is_lt(compare_rows(a, b)); });
  std::vector<std::span<const int64_t>> kinds;
  for (auto first = order.begin(); first != order.end(); first += std::ssize(kinds.back())) {
    kinds.emplace_back(first, std::find_if(first, order.end(), [&](int64_t row) {
                         return std::is_neq(compare_rows(row, *first));
                       }));
  }
  if (!sorted) std::ranges::sort(kinds, {}, [](std::span<const int64_t> rows) { return rows[0]; });

  const auto firsts = call.set_output(0, DataType::int64, {std::ssize(kinds)}).values<int64_t>();
  const auto kind_of = call.output(1).values<int64_t>();
  const auto counts = call.set_output(2, DataType::int64, {std::ssize(kinds)}).values<int64_t>();
  for (int64_t kind = 0; kind < std::ssize(kinds); ++kind) {
    firsts[kind] = kinds[kind][0];
    counts[kind] = std::ssize(kinds[kind]);
    for (const int64_t row : kinds[kind]) kind_of[row] = kind;
  }
}

Expansion unique_operator(Attributes& attributes) {
  const auto named_axis = attributes.find<int64_t>("axis");
  const bool sorted = attributes.flag("sorted", true);
  return [=](const Call& call) -> Values {
    const Value x = named_axis ? call[0] : flatten_from(call[0], 0);
    const int axis = resolve_axis(named_axis.value_or(0), x.rank());
    const auto grouped = [&]<class T>(T) {
      const Value rows = cast(flatten_from(move_axis(x, axis, 0), 1), data_type_of<T>);
      const HostResult per_kind = unbounded(DataType::int64, 1);
      return run_on_host(call.module, "Unique", {rows},
                         {per_kind, exact(DataType::int64, {rows.size(0)}), per_kind},
                         [sorted](supple::Call host) { group_rows<T>(host, sorted); });
    };
    const Values found = is_float(x.type())             ? grouped(double{})
                         : x.type() == DataType::string ? grouped(String())
                         : x.type() == DataType::uint64 ? grouped(std::uint64_t{})
                                                        : grouped(int64_t{});
    return {take(x, found[0], axis), found[0], found[1], with_shape(found[2], found[0].shape(), "counts")};
  };
}

}  // namespace

void add_selection(Registry& ops) {
  ops.add("NonZero", {.since = 9}, non_zero);
  ops.add("Compress", {.since = 9, .inputs = 2}, compress_operator);
  ops.add("TopK", {.optional = 1, .outputs = 2}, top_k_operator);
  ops.add("Unique", {.since = 11, .outputs = 4, .on_host = true}, unique_operator);
}

}  // namespace supple::ops

#include "lower/memory_plan.hpp"

#include <algorithm>
#include <queue>

namespace supple::lower {
namespace {

// How far back among the free cells a buffer looks, which keeps planning linear.
constexpr int search_depth = 32;

/// Whether `a` is a fixed multiple of `b`, at least `low` times and at most `high`, in its leading term.
bool is_about(ir::Dim a, ir::Dim b, double low, double high) {
  const auto lead = [](ir::Dim dim) {
    return dim.is_constant() ? ir::Term{*dim.constant(), {}} : dim.polynomial()->terms[0];
  };
  const ir::Term x = lead(a);
  const ir::Term y = lead(b);
  const auto reference = static_cast<double>(y.coefficient);
  const auto size = static_cast<double>(x.coefficient);
  return x.factors == y.factors && low * reference <= size && size <= high * reference;
}

}  // namespace

std::vector<int> assign_cells(std::span<const Lifetime> lifetimes) {
  std::vector<int> cells;
  std::vector<ir::Dim> sizes;  // Of each cell's latest large buffer.
  std::vector<int> free;       // The most recently freed, which is the likeliest to be in cache, comes last.
  std::priority_queue<std::pair<int, int>, std::vector<std::pair<int, int>>, std::greater<>> busy;
  for (const Lifetime& buffer : lifetimes) {
    for (; !busy.empty() && busy.top().first < buffer.first; busy.pop()) free.push_back(busy.top().second);

    // Best is a cell of the same size, then one that is large enough; any other grows.
    const auto end = free.rbegin() + std::min<std::ptrdiff_t>(std::ssize(free), search_depth);
    auto choice =
        std::find_if(free.rbegin(), end, [&](int cell) { return is_about(sizes[cell], buffer.bytes, 1, 1); });
    if (choice == end) {
      choice = std::find_if(free.rbegin(), end,
                            [&](int cell) { return is_about(sizes[cell], buffer.bytes, 1, 1e30); });
    }
    int cell = static_cast<int>(sizes.size());
    if (free.empty()) {
      sizes.push_back(buffer.bytes);
    } else {
      if (choice == end) {
        choice = free.rbegin();
        sizes[*choice] = buffer.bytes;
      }
      cell = *choice;
      free.erase(std::next(choice).base());
    }
    cells.push_back(cell);
    busy.emplace(buffer.last, cell);
  }
  return cells;
}

}  // namespace supple::lower

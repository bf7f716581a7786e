#include "cpu/matrix/winograd_filter.hpp"

#include <fmt/core.h>

#include <functional>
#include <numeric>

#include "cpu/matrix/arena.hpp"
#include "cpu/matrix/balance.hpp"
#include "cpu/matrix/strips.hpp"

namespace supple::cpu {

WinogradFilter::WinogradFilter(const math::ConstantView& view, const WinogradForm& form, int64_t segments,
                               int64_t point_stride, bool crosses, const Tiles& tiles, Device& device)
    : tiles_(tiles),
      points_(form.points()),
      depth_(segments * view.sizes[1]),
      outputs_(view.sizes[0]),
      point_stride_(point_stride) {
  crosses = crosses && loops_ != nullptr && depth_ % crossed_steps == 0;
  // After the panels come a flag that says whether they are scaled, and the factors.
  const int64_t flag = points_ * depth_ * tiles.padded(outputs_);
  const int64_t factors = crosses ? place_of(points_ * divide_up(outputs_, tiles.panel_columns)) : 0;
  const std::string name =
      fmt::format("Winograd, {} points for {} taps{}", points_, form.taps(), crosses ? ", crossed" : "");
  memory_ = view.weight->packed(key_of(name, view, tiles), [&](const std::byte* original) {
    const Memory memory = allocate_for_weights(device, (flag + 1 + factors) * int64_t{sizeof(float)});
    auto* packed = reinterpret_cast<float*>(memory.get());
    transform(form, view, original, packed, device);
    packed[flag] = crosses && balance(packed, packed + flag + 1) ? 1 : 0;
    return Weight::Packed{memory};
  });
  const auto* packed = reinterpret_cast<const float*>(memory_.get());
  panels_ = panels_at(packed);
  if (packed[flag] != 0) factors_ = packed + flag + 1;
}

std::vector<Panel> WinogradFilter::panels_at(const float* packed) const {
  std::vector<Panel> panels;
  for (int64_t column = 0; column < outputs_; column += tiles_.panel_columns) {
    const int64_t columns = std::min(tiles_.panel_columns, outputs_ - column);
    for (int64_t point = 0; point < points_; ++point, packed += depth_ * tiles_.padded(columns)) {
      panels.push_back({StridedMatrix::of(packed, tiles_.padded(columns), 1), point * tiles_.panel_columns,
                        columns, point * point_stride_});
    }
  }
  return panels;
}

void WinogradFilter::transform(const WinogradForm& form, const math::ConstantView& view,
                               const std::byte* original, float* packed, Device& device) const {
  const PanelLayout layout(tiles_, view.sizes, view.strides, 1, {view.type});
  const Memory filter = device.allocate(layout.size_in_bytes());
  layout.pack(original + view.offset * size_of(view.type), filter.get(), device.pool());

  const WinogradAxis across = form.across;
  std::vector<float> factors;
  for (int point = 0; point < points_; ++point) {
    for (int tap = 0; tap < form.taps(); ++tap) {
      factors.push_back(static_cast<float>(form.down.filter_factor(point / across.points, tap / across.taps) *
                                           across.filter_factor(point % across.points, tap % across.taps)));
    }
  }
  // This is a product too: the factors times a panel, seen as one long row for each tap.
  const int64_t taps =
      std::accumulate(view.sizes.begin() + 2, view.sizes.end(), int64_t{1}, std::multiplies());
  const bool parallel = layout.size_in_bytes() >= 256 << 10;
  run_tasks(device.pool(), parallel, layout.panel_count(), [&](int64_t index, int /*thread*/) {
    const Panel panel = layout.panel(index, filter.get());
    const int64_t length = view.sizes[1] * panel.matrix.row_stride;
    float* target = packed + panel.column * depth_ * points_;
    for (int64_t tap = 0; tap < taps; tap += form.taps(), target += length) {
      for (int64_t done = 0; done < length; done += tiles_.panel_columns) {
        tiles_.multiply({.a = {points_, std::min(form.taps(), taps - tap), {factors.data(), form.taps()}},
                         .b = StridedMatrix::of(panel.matrix.elements() + tap * length + done, length, 1),
                         .columns = std::min(tiles_.panel_columns, length - done),
                         .c = {target + done, depth_ * panel.matrix.row_stride}});
      }
    }
  });
}

bool WinogradFilter::balance(float* packed, float* factors) const {
  const std::vector<Panel> panels = panels_at(packed);
  std::vector<Balance> balances;
  for (int64_t point = 0; point < points_; ++point) {
    std::vector<Panel> own;
    for (int64_t index = point; index < std::ssize(panels); index += points_) own.push_back(panels[index]);
    std::optional<Balance> balance = Balance::of(own, depth_);
    if (!balance) return false;
    std::ranges::copy(balance->rows.unscales, factors + point * depth_);
    balances.push_back(*std::move(balance));
  }
  for (int64_t index = 0; index < std::ssize(panels); ++index) {
    const Balance& balance = balances[index % points_];
    const StridedMatrix& matrix = panels[index].matrix;
    float* terms = factors + place_of(index);
    loops_->scale_panel(balance.factored(matrix, index / points_, {0, depth_}),
                        packed + (matrix.elements() - packed), terms);
    std::copy_n(balance.unscales_of(index / points_), max_panel_columns, terms + max_panel_columns);
  }
  return true;
}

bool WinogradFilter::scale(Rows<float> inputs, int64_t rows, RowTerms* terms) const {
  for (int64_t point = 0; is_crossed() && point < points_; ++point) {
    const Rows<float> own = inputs.from(0, point * point_stride_);
    if (loops_->scale_rows({rows, depth_, {own.data, own.stride}}, factors_ + point * depth_, own,
                           terms + point * rows) == RowScaling::failed) {
      return false;
    }
  }
  return true;
}

void WinogradFilter::multiply(Rows<const float> inputs, int64_t rows, const RowTerms* terms, int64_t panel,
                              std::optional<int64_t> next, Rows<float> sums) const {
  PanelRange points{{panel * points_, (panel + 1) * points_}};
  if (next) points.next = *next * points_;
  const Left left{rows, depth_, inputs};
  Output output(sums);
  if (!is_crossed()) return cpu::multiply(tiles_, left, panels_, points, output, 0);
  for_each_strip(tiles_, left, panels_, points, output, 0, [&](const Strip& strip, int64_t index) {
    static constexpr float no_terms[max_panel_columns] = {};
    const bool is_first = strip.a_offset == panels_[index].a_offset;
    const float* own = factors_ + place_of(index);
    loops_->multiply(strip, {terms + index % points_ * rows, is_first, is_first ? own : no_terms,
                             own + max_panel_columns});
  });
}

}  // namespace supple::cpu

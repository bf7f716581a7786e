#pragma once

#include "cpu/matrix/crossed_loops.hpp"
#include "cpu/matrix/product.hpp"
#include "cpu/matrix/winograd_transforms.hpp"

namespace supple::cpu {

/// A filter at each point of a Winograd form, and the products with it.
class WinogradFilter {
 public:
  /// The left side has each point's depth `point_stride` after the last one's. With `crosses`, the filter is
  /// stored scaled for a crossed product, if its weights allow that.
  WinogradFilter(const math::ConstantView& view, const WinogradForm& form, int64_t segments,
                 int64_t point_stride, bool crosses, const Tiles& tiles, Device& device);

  int64_t panel_count() const { return std::ssize(panels_) / points_; }
  bool is_crossed() const { return factors_ != nullptr; }

  /// Makes transformed inputs ready for `multiply`, with `terms` for each row at each point. Returns false
  /// if they are not finite, or of an extreme size.
  [[nodiscard]] bool scale(Rows<float> inputs, int64_t rows, RowTerms* terms) const;

  /// Gives one panel's columns for each point in turn. `next` is the panel to prefetch.
  void multiply(Rows<const float> inputs, int64_t rows, const RowTerms* terms, int64_t panel,
                std::optional<int64_t> next, Rows<float> sums) const;

 private:
  std::vector<Panel> panels_at(const float* packed) const;
  void transform(const WinogradForm& form, const math::ConstantView& view, const std::byte* original,
                 float* packed, Device& device) const;
  bool balance(float* packed, float* factors) const;

  /// Where a panel's terms, and then its unscales, lie among the factors. Each point's depth comes first.
  int64_t place_of(int64_t index) const { return points_ * depth_ + 2 * index * max_panel_columns; }

  const Tiles& tiles_;
  const CrossedLoops* loops_ = CrossedLoops::chosen();
  int64_t points_;
  int64_t depth_;
  int64_t outputs_;
  int64_t point_stride_;
  ConstMemory memory_;
  std::vector<Panel> panels_;  // For each panel of the outputs, one for each point.
  const float* factors_ = nullptr;
};

}  // namespace supple::cpu

#include "cpu/matrix/packed_words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "cpu/matrix/arena.hpp"
#include "cpu/matrix/panels.hpp"
#include "cpu/matrix/schedule.hpp"
#include "runtime/constant_views.hpp"

namespace supple::cpu {
namespace {

/// Keeps its own copy of the view's axes, since unpacking outlives them.
class WordLayout {
 public:
  WordLayout(const math::ConstantView& view, int64_t groups, bool flips, const Tiles& tiles)
      : tiles_(&tiles),
        sizes_(view.sizes.begin(), view.sizes.end()),
        strides_(view.strides.begin(), view.strides.end()),
        groups_(groups),
        width_(size_of(view.type)),
        depth_(std::accumulate(sizes_.begin() + 1, sizes_.end(), width_, std::multiplies())),
        group_columns_(sizes_[0] / groups),
        panels_per_group_(divide_up(group_columns_, tiles.panel_columns)),
        flip_(flips ? 0x80808080 : 0) {}

  int64_t panel_count() const { return groups_ * panels_per_group_; }
  int64_t size_in_bytes() const { return groups_ * bytes_of(group_columns_); }

  WordPanel panel(int64_t index, const std::byte* packed) const {
    const int64_t group = index / panels_per_group_;
    const int64_t column = index % panels_per_group_ * tiles_->panel_columns;
    const int64_t columns = std::min(tiles_->panel_columns, group_columns_ - column);
    return {packed + group * bytes_of(group_columns_) + bytes_of(column), bytes_of(columns),
            group * group_columns_ + column, columns};
  }

  void pack(const std::byte* source, const WordPanel& panel) const {
    auto* words = const_cast<std::byte*>(panel.words);
    if (depth_ % word_bytes != 0 || tiles_->padded(panel.columns) != panel.columns)
      std::fill_n(words, panel.bytes, std::byte{});
    match(panel, [=]<class Unit>(int64_t packed, int64_t original, Unit flip) {
      move(source + original, words + packed, flip);
    });
  }

  void unpack(const WordPanel& panel, std::byte* target) const {
    match(panel, [=]<class Unit>(int64_t packed, int64_t original, Unit flip) {
      move(panel.words + packed, target + original, flip);
    });
  }

 private:
  int64_t bytes_of(int64_t columns) const { return round_up(depth_, word_bytes) * tiles_->padded(columns); }

  template <class Unit>
  static void move(const std::byte* source, std::byte* target, Unit flip) {
    Unit unit;
    std::memcpy(&unit, source, sizeof unit);
    unit ^= flip;
    std::memcpy(target, &unit, sizeof unit);
  }

  /// Visits the two places of each element of a panel, or of each word if the original has those in one
  /// piece.
  template <class Visit>
  void match(const WordPanel& panel, const Visit& visit) const {
    const int64_t pitch = word_bytes * tiles_->padded(panel.columns);
    const int64_t run = sizes_[1] * width_;
    const int64_t columns = panel.columns;
    const int64_t column_stride = strides_[0] * width_;
    const auto walk = [&]<class Unit>(Unit flip) {
      for (int64_t k = 0; k < depth_; k += sizeof flip) {
        const int64_t packed = k / word_bytes * pitch + k % word_bytes;
        const int64_t original =
            panel.column * column_stride + k % run * strides_[1] +
            width_ * offset_of(k / run, {sizes_.data() + 2, std::ssize(sizes_) - 2}, strides_.data() + 2);
        for (int64_t column = 0; column < columns; ++column)
          visit(packed + column * word_bytes, original + column * column_stride, flip);
      }
    };
    if (strides_[1] == 1 && run % word_bytes == 0) return walk(flip_);
    width_ == 1 ? walk(static_cast<std::uint8_t>(flip_)) : walk(std::uint16_t{0});
  }

  const Tiles* tiles_;
  std::vector<int64_t> sizes_;
  std::vector<int64_t> strides_;
  int64_t groups_;
  int64_t width_;
  int64_t depth_;  // In bytes.
  int64_t group_columns_;
  int64_t panels_per_group_;
  std::uint32_t flip_;
};

}  // namespace

int PackedWords::append(const math::ConstantView& view, int64_t groups, DataType type, const Tiles& tiles,
                        Device& device) {
  const WordLayout layout(view, groups, view.type != type, tiles);
  const auto pack = [&](const std::byte* original) {
    const Memory memory = allocate_for_weights(device, layout.size_in_bytes());
    run_tasks(device.pool(), layout.size_in_bytes() >= 64 << 10, layout.panel_count(),
              [&](int64_t index, int) {
                layout.pack(original + view.offset * size_of(view.type), layout.panel(index, memory.get()));
              });
    Weight::Packed form{memory};
    if (runtime::covers_weight(view)) {
      form.unpack = [layout](const std::byte* packed, std::byte* target) {
        for (int64_t index = 0; index < layout.panel_count(); ++index)
          layout.unpack(layout.panel(index, packed), target);
      };
    }
    return form;
  };
  const std::string key = key_of(fmt::format("{} groups of {} words", groups, name_of(type)), view, tiles);
  const std::byte* packed = memory_.emplace_back(view.weight->packed(key, pack)).get();

  const int64_t first_column = panels_.empty() ? 0 : panels_.back().column + panels_.back().columns;
  for (int64_t index = 0; index < layout.panel_count(); ++index) {
    panels_.push_back(layout.panel(index, packed));
    panels_.back().column += first_column;
  }
  return view.type == type ? 0 : type == DataType::uint8 ? 128 : -128;
}

}  // namespace supple::cpu

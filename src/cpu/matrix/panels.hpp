#pragma once

// The right side of a product, in the order in which the tile reads it.

#include <span>
#include <vector>

#include "cpu/device.hpp"
#include "cpu/matrix/packed_words.hpp"
#include "cpu/matrix/tile.hpp"
#include "math/kernels.hpp"

namespace supple::cpu {

/// As many columns of the right side as one tile takes.
struct Panel {
  StridedMatrix matrix;
  int64_t column = 0;  ///< The first, among those of the output.
  int64_t columns = 0;
  int64_t a_offset = 0;  ///< Where its group's channels start in each run of the left side.
};

/// Packs some columns of `matrix`, to their whole depth, at `target`.
inline Panel pack_panel(const Tiles& tiles, const StridedMatrix& matrix, int64_t depth, Range columns,
                        float* target) {
  tiles.pack(matrix.from(0, columns.begin), depth, columns.size(), target);
  return {StridedMatrix::of(target, tiles.padded(columns.size()), 1), columns.begin, columns.size()};
}

/// Some columns of `matrix` where they lie. Its strides must suit `Strip::b`.
inline Panel panel_in_place(const StridedMatrix& matrix, Range columns) {
  return {matrix.from(0, columns.begin), columns.begin, columns.size()};
}

/// A right side as the model has it: `[columns, depth, taps...]`, with any strides. Its packed rows run over
/// the taps, and within each over the depth. Each of the `groups` of columns starts a new panel.
class PanelLayout {
 public:
  struct Types {
    DataType source;
    DataType packed = DataType::float32;  ///< One that holds each of the source's elements.
  };

  PanelLayout(const Tiles& tiles, math::Array<int64_t> sizes, math::Array<int64_t> strides, int64_t groups,
              Types types);

  int64_t panel_count() const { return groups_ * panels_per_group_; }
  int64_t size_in_bytes() const { return groups_ * group_elements() * size_of(types_.packed); }
  /// If so, `unpack` cannot be used.
  bool widens() const { return size_of(types_.packed) > size_of(types_.source); }

  Panel panel(int64_t index, const std::byte* packed) const;
  void pack(const std::byte* source, std::byte* packed, ThreadPool& pool) const;
  void unpack(const std::byte* packed, std::byte* original) const;

 private:
  int64_t group_elements() const {
    return taps_ * sizes_[1] * (is_narrow_ ? group_columns_ : tiles_->padded(group_columns_));
  }
  StridedMatrix matrix_of_tap(const std::byte* source, int64_t tap) const;
  void pack_block(const StridedMatrix& from, int64_t rows, int64_t columns, const StridedMatrix& to) const;

  const Tiles* tiles_ = nullptr;
  math::Array<int64_t> sizes_;
  math::Array<int64_t> strides_;
  int64_t groups_ = 0;
  int64_t taps_ = 0;
  int64_t group_columns_ = 0;
  int64_t panels_per_group_ = 0;
  bool is_narrow_ = false;  // Then each column lies in one piece.
  Types types_;
};

/// A right side that is not constant, which each launch packs whole into scratch memory.
class ScratchPanels {
 public:
  /// The layout's axes must live as long as the plan.
  static const ScratchPanels* plan(const PanelLayout& layout, runtime::Binder& binder);

  std::span<const Panel> pack(math::Address source, Stream& stream) const;

 private:
  ScratchPanels(const PanelLayout& layout, runtime::Binder& binder);

  PanelLayout layout_;
  math::Address panels_;
  math::Address packed_;
};

/// The panels of constants that lie side by side.
class PackedWeights {
 public:
  /// Packs `view`, whose axes are those of `PanelLayout`, unless another kernel already has. The panels
  /// have the view's type, float32, its `narrowest_type`, or `bfloat16_pairs`.
  void append(const math::ConstantView& view, int64_t groups, DataType type, const Tiles& tiles,
              Device& device);

  std::span<const Panel> panels() const { return panels_; }
  bool holds_pairs() const { return !pairs_.panels().empty(); }

 private:
  std::vector<ConstMemory> memory_;
  PackedWords pairs_;
  std::vector<Panel> panels_;
};

/// The 16-bit type that loses nothing of any element of a weight of floats; otherwise its own `type`. Many
/// float32 files hold weights that were trained in 16 bits.
DataType narrowest_type(Weight& weight, DataType type, Device& device);

/// A name for the packed form `form` of `view`, which differs whenever the packed bytes would.
std::string key_of(std::string_view form, const math::ConstantView& view, const Tiles& tiles);

}  // namespace supple::cpu

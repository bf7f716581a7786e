#pragma once

// Narrow weights, for the instructions that take several of them along the depth in each lane.

#include <span>
#include <vector>

#include "cpu/device.hpp"
#include "cpu/matrix/tile.hpp"
#include "math/kernels.hpp"

namespace supple::cpu {

/// The bytes along the depth that share a lane of a vector.
inline constexpr int64_t word_bytes = 4;

/// As many columns as one tile takes: a row of words for each four bytes of depth, filled up with zeros to
/// whole words and to whole vectors.
struct WordPanel {
  const std::byte* words = nullptr;
  int64_t bytes = 0;
  int64_t column = 0;  ///< The first, among those of the output.
  int64_t columns = 0;
};

/// The panels of constants that lie side by side. They have the columns of those of `PackedWeights`.
class PackedWords {
 public:
  /// Packs `view`, which is `[columns, depth, taps...]`, unless another kernel already has. `type` is the
  /// view's, except that int8 and uint8 may become one another; returns how much that adds to each.
  int append(const math::ConstantView& view, int64_t groups, DataType type, const Tiles& tiles,
             Device& device);

  std::span<const WordPanel> panels() const { return panels_; }

 private:
  std::vector<ConstMemory> memory_;
  std::vector<WordPanel> panels_;
};

}  // namespace supple::cpu

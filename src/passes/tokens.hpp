#pragma once

// The tokens of a padded batch, and the same with only some of them, side by side.

#include "ir/build.hpp"

namespace supple::passes {

/// Where a tensor has its tokens. One axis may be both, with a whole batch's in turn.
struct TokenAxes {
  static constexpr int absent = -1;
  int batch = absent;  ///< Before `position`. Absent if there is only ever one sequence.
  int position = absent;

  bool operator==(const TokenAxes&) const = default;
};

/// Adds the nodes that move tensors between the two forms. In the packed one, the batch has size 1 and the
/// positions are all the kept tokens.
class Packing {
 public:
  /// `keep` is a boolean `[batch, positions]`, with something true in each row.
  explicit Packing(ir::Value keep);

  ir::Shape packed_shape(ir::Shape shape, TokenAxes axes) const;
  /// `x` may broadcast along either axis.
  ir::Value pack(ir::Value x, TokenAxes axes) const;
  /// A token that was left out gets another's elements.
  ir::Value unpack(ir::Value packed, TokenAxes axes, const ir::Shape& shape) const;

  /// Where each sequence starts among the packed tokens, and then their count.
  ir::Value starts() const { return starts_; }
  /// For what broadcasts to attention's scores: the same with each sequence's kept tokens first.
  ir::Value closed_up(ir::Value x) const;

 private:
  ir::Dim batch_;
  ir::Dim positions_;
  ir::Dim count_;
  // For each packed token.
  ir::Value sequence_;
  ir::Value position_;
  // For each place in the padded batch.
  ir::Value slot_;
  ir::Value closed_;
  ir::Value starts_;
};

}  // namespace supple::passes

#pragma once

#include <span>

#include "ir/build.hpp"

namespace supple::passes {

/// Whether it is an Attention whose scores have only something added to them, or put in their place.
bool is_masked(const ir::Node& node);
/// The operands of that work.
std::span<const ir::Value> masks_of(const ir::Node& attention);

/// Gathers the ways in which a padded batch's tokens are seen, and adds the nodes that tell which are in a
/// run.
class Visibility {
 public:
  /// A key is hidden by a mask that no score could make up for. With `trusts_masks`, -10,000 is one.
  Visibility(ir::Dim batch, ir::Dim positions, bool trusts_masks);

  /// With `is_packed`, only the kept tokens are its queries.
  void add_attention(const ir::Node& attention, bool is_packed);
  /// This position is used in each sequence.
  void add_position(ir::Dim position) { used_positions_.push_back(position); }
  /// The tokens are used where this, `[batch, positions, ...]`, is not zero.
  void add_weight(ir::Value weight) { weights_.push_back(weight); }

  bool has_masks() const { return !masks_.empty(); }
  /// What the next two need.
  ir::Values sources() const;

  // Both are booleans, `[batch, positions]`.

  /// The keys that some mask does not hide.
  ir::Value unmasked(ir::Module& module) const;
  /// Those, and all others that make a difference. Each sequence has at least one.
  ir::Value kept(ir::Module& module) const;

 private:
  struct Mask {
    ir::Tape tape;
    ir::Values operands;
    bool is_packed = false;
    ir::Origins origins;
  };

  /// What the mask makes of a score of 0, with the scores' four axes.
  ir::Value bias(const Mask& mask, ir::Module& module) const;

  ir::Shape shape_;
  double hiding_;
  std::vector<Mask> masks_;
  std::vector<ir::Dim> used_positions_;
  ir::Values weights_;
};

}  // namespace supple::passes

#pragma once

#include "ops/common.hpp"

namespace supple::ops {

/// Adds `before` and `after` copies of the scalar `fill` along `axis`. A negative amount takes elements away.
ir::Value pad(ir::Value x, int axis, ir::Dim before, ir::Dim after, ir::Value fill);
/// Likewise, with zeros.
ir::Value pad(ir::Value x, int axis, ir::Dim before, ir::Dim after);
/// `count` positions from `start` on, with zeros for those that lie outside `x`. Unlike `pad`, it does not
/// suppose that nothing is cut off.
ir::Value crop(ir::Value x, int axis, ir::Dim start, ir::Dim count);

}  // namespace supple::ops

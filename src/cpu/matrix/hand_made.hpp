#pragma once

// Weights that were not trained count, select or smooth. Their results are meant to be exact, or exactly
// zero, and a plain sum makes them so. A method that rearranges the sum would not.

#include "cpu/device.hpp"
#include "math/kernels.hpp"

namespace supple::cpu {

/// Whether the weight has only whole 256ths, only one sign, or zeros for half or more.
bool is_hand_made(const math::ConstantView& view, Device& device);

}  // namespace supple::cpu

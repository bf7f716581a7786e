#pragma once

#include <supple/tensor.hpp>

namespace supple {

/// Reads NumPy's format, in either byte order and either memory order. Throws `InputError`.
Tensor parse_npy(std::span<const std::byte> file);

}  // namespace supple

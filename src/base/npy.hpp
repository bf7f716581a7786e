#pragma once

#include <filesystem>

#include <supple/tensor.hpp>

namespace supple {

/// Reads NumPy's format, in either byte order and either memory order. Throws `InputError`.
Tensor parse_npy(std::span<const std::byte> file);

/// NumPy has no bfloat16, so that is written as float32. Throws `RunError`.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace supple

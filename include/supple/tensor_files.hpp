#pragma once

#include <filesystem>
#include <string>

#include <supple/tensor.hpp>

#pragma GCC visibility push(default)
namespace supple {

/// Reads a NumPy `.npy` file or an ONNX `.pb` tensor. Throws `InputError`.
Tensor read_tensor(const std::filesystem::path& path);
/// Writes a NumPy `.npy` file, with bfloat16 and the narrow types widened to 32 bits. For a sequence or a
/// map, `name.npy` gets the number of its items, and `name.0.npy` and so on get those. Throws `RunError`.
void write_tensor(const std::filesystem::path& path, const Tensor& tensor);

/// A name from a model as the stem of a file: short, with no separators, and not hidden.
std::string safe_file_name(std::string_view name);

}  // namespace supple
#pragma GCC visibility pop

#include <supple/tensor_files.hpp>

#include "base/error.hpp"
#include "base/npy.hpp"
#include "onnx/tensors.hpp"

namespace supple {

Tensor read_tensor(const std::filesystem::path& path) try {
  const auto file = onnx::open_file(path);
  if (path.extension() != ".pb") return parse_npy(file->bytes());
  return onnx::TensorReader(file, path.parent_path(), Allocator())
      .read(onnx::parse_tensor(file->bytes()))
      .to_tensor();
} catch (const Error& error) {
  fail<InputError>("tensor file {}: {}", quote(path.string()), error.what());
}

}  // namespace supple

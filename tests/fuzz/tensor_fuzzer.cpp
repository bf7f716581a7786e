// Any bytes, read as a `.npy` file and as a `.pb` file, give a tensor whose elements can be read, or an
// `Error`.

#include "base/error.hpp"
#include "base/npy.hpp"
#include "onnx/tensors.hpp"

namespace supple {
namespace {

Tensor parse_pb(std::span<const std::byte> bytes) {
  const auto file = std::make_shared<const MappedFile>(bytes);
  return onnx::TensorReader(file, std::nullopt, Allocator()).read(onnx::parse_tensor(bytes)).to_tensor();
}

}  // namespace
}  // namespace supple

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const auto parse : {supple::parse_npy, supple::parse_pb}) {
    try {
      parse(std::as_bytes(std::span(data, size))).clone();
    } catch (const supple::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
    }
  }
  return 0;
}

#pragma once

#include <filesystem>
#include <map>

#include <supple/tensor.hpp>

#include "base/mapped_file.hpp"
#include "base/weight.hpp"
#include "onnx/proto.hpp"

namespace supple::onnx {

struct StoredTensor {
  DataType type{};
  Tensor::Shape shape;
  std::shared_ptr<Weight> weight;
  std::string name;

  Tensor to_tensor() const;
};

/// Finds the elements of a file's tensors, in that file or in external ones, without copying them.
class TensorReader {
 public:
  /// External data lies in `folder`; a file that came as bytes has none.
  TensorReader(std::shared_ptr<const MappedFile> file, std::optional<std::filesystem::path> folder,
               const Allocator& allocator)
      : file_(std::move(file)), folder_(std::move(folder)), allocator_(allocator) {}

  /// A sparse tensor becomes dense.
  StoredTensor read(const TensorProto& proto);
  /// The value of a Constant node, from its one attribute.
  StoredTensor read_constant(std::string_view name, const AttributeProto& value);

 private:
  StoredTensor read_dense(const TensorProto& proto);
  StoredTensor spread(const StoredTensor& values, const SparseLayout& layout);
  StoredTensor read_strings(const TensorProto& proto, int64_t count);
  std::shared_ptr<Weight> read_external(const Pairs& entries, int64_t bytes);

  std::shared_ptr<const MappedFile> file_;
  std::optional<std::filesystem::path> folder_;
  Allocator allocator_;
  std::map<std::filesystem::path, std::shared_ptr<const MappedFile>> external_;
};

/// Maps a file, or throws `ModelError` with the cause.
std::shared_ptr<const MappedFile> open_file(const std::filesystem::path& path);

}  // namespace supple::onnx

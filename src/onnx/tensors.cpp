#include "onnx/tensors.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>

#include <supple/objects.hpp>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "ops/attributes.hpp"

namespace supple::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is read in place");

int64_t parse_size(std::string_view key, std::string_view text) {
  int64_t value = -1;
  const auto result = std::from_chars(text.begin(), text.end(), value);
  if (result.ptr != text.end() || value < 0) fail<ModelError>("its external {} is {}", key, quote(text));
  return value;
}

/// Copies the low `width` bytes of each value, which is how ONNX stores narrow types in wide fields.
template <class T>
ConstMemory narrow_copy(const std::vector<T>& values, int64_t count, int width, const Allocator& allocator) {
  require<ModelError>(std::ssize(values) == count, "it has {} values, but its shape needs {}", values.size(),
                      count);
  const Memory memory = allocator.allocate(count * width);
  for (int64_t i = 0; i < count; ++i) std::memcpy(memory.get() + i * width, &values[i], width);
  return memory;
}

/// Gives a byte to each element of a stream of bits, which starts at the low end of its first byte.
ConstMemory unpack(Weight& packed, int64_t count, int bits, const Allocator& allocator) {
  const ConstMemory source = packed.bytes();
  const Memory memory = allocator.allocate(count);
  const int64_t group = std::lcm(bits, 8) / bits;
  const int64_t group_bytes = group * bits / 8;
  const std::byte* next = source.get();
  for (int64_t first = 0; first < count; first += group, next += group_bytes) {
    const int64_t here = std::min(group, count - first);
    std::uint32_t word = 0;
    for (int64_t i = 0; 8 * i < here * bits; ++i) word |= std::to_integer<std::uint32_t>(next[i]) << (8 * i);
    for (int64_t i = 0; i < here; ++i)
      memory.get()[first + i] = static_cast<std::byte>((word >> (i * bits)) & ((1U << bits) - 1));
  }
  return memory;
}

/// A weight drops its bytes once a device has a copy, so the text needs an owner beside those.
StoredTensor store_strings(const Tensor& strings, const Allocator& allocator) {
  const ConstMemory handles(strings.owner(), static_cast<const std::byte*>(strings.data()));
  const auto weight = std::make_shared<Weight>(handles, strings.size_in_bytes(), allocator);
  const auto both = std::make_shared<std::pair<std::shared_ptr<Weight>, Tensor>>(weight, strings);
  return {DataType::string, strings.shape(), {both, weight.get()}};
}

}  // namespace

std::shared_ptr<const MappedFile> open_file(const std::filesystem::path& path) {
  try {
    return std::make_shared<const MappedFile>(path);
  } catch (const std::system_error& error) {
    fail<ModelError>("cannot open {}: {}", quote(path.string()), error.code().message());
  }
}

Tensor StoredTensor::to_tensor() const {
  const ConstMemory bytes = weight->bytes();
  return {type, shape, const_cast<std::byte*>(bytes.get()), bytes};
}

StoredTensor TensorReader::read(const TensorProto& proto) try {
  return proto.sparse ? spread(read_dense(proto), *proto.sparse) : read_dense(proto);
} catch (const ModelError&) {
  rethrow_within(fmt::format("tensor {}", quote(proto.name)));
}

StoredTensor TensorReader::read_constant(std::string_view name, const AttributeProto& value) {
  if ((name == "value" || name == "sparse_value") && value.tensor_value) return read(*value.tensor_value);
  const bool is_list = name.ends_with('s');
  const std::string_view kind = name.substr(0, name.size() - (is_list ? 1 : 0));
  TensorProto tensor;
  const auto take = [&](DataType type, const auto& source, auto& target) {
    tensor.type = static_cast<int64_t>(type);
    target = source;
    is_list ? tensor.shape.push_back(std::ssize(source))
            : target.resize(1);  // A zero may be left out of the file.
    return read(tensor);
  };
  if (kind == "value_float") return take(DataType::float32, value.real_values, tensor.floats);
  if (kind == "value_int") return take(DataType::int64, value.integer_values, tensor.integers);
  if (kind == "value_string") return take(DataType::string, value.text_values, tensor.strings);
  fail<UnsupportedError>("attribute {}", quote(name));
}

StoredTensor TensorReader::spread(const StoredTensor& values, const SparseLayout& layout) {
  const int64_t size = element_count(layout.shape, values.type);
  if (size < 0) fail<ModelError>("its shape {} is impossible", to_string(layout.shape));
  const Tensor source = values.to_tensor();
  const int width = size_of(values.type);
  const Memory memory = allocator_.allocate(size * width);
  std::fill_n(memory.get(), size * width, std::byte{0});

  const Tensor indices =
      source.size() > 0 ? read_dense(layout.indices).to_tensor() : Tensor(DataType::int64, {0});
  const bool is_flat = indices.shape() == Tensor::Shape{source.size()};
  if (!is_signed_integer(indices.type()) ||
      !(is_flat || indices.shape() == Tensor::Shape{source.size(), std::ssize(layout.shape)})) {
    fail<ModelError>("its indices are {} {}, for {} values", indices.type(), to_string(indices.shape()),
                     source.size());
  }
  const Tensor::Shape extents = is_flat ? Tensor::Shape{size} : layout.shape;
  for (int64_t i = 0, next = 0; i < source.size(); ++i) {
    int64_t place = 0;
    for (const int64_t extent : extents) {
      const int64_t index = integer_at(indices.data(), indices.type(), next++);
      require<ModelError>(size > 0 && 0 <= index && index < extent, "its index {} is outside [0, {})", index,
                          extent);
      place = place * extent + index;
    }
    std::copy_n(static_cast<const std::byte*>(source.data()) + i * width, width,
                memory.get() + place * width);
  }
  if (values.type != DataType::string)
    return {values.type, layout.shape, std::make_shared<Weight>(memory, size * width, allocator_)};
  return store_strings(Tensor(values.type, layout.shape, memory.get()).clone(), allocator_);
}

StoredTensor TensorReader::read_dense(const TensorProto& proto) {
  const DataType type = ops::data_type_from_onnx(proto.type);
  const int64_t count = element_count(proto.shape, type);
  if (count < 0) fail<ModelError>("its shape {} is impossible", to_string(proto.shape));
  const int width = size_of(type);
  if (type == DataType::string) return read_strings(proto, count);
  const int bits = info_of(type).bits;
  const int64_t bytes = (count * bits + 7) / 8;
  std::shared_ptr<Weight> weight;
  if (proto.is_external) {
    weight = read_external(proto.external_data, bytes);
  } else if (proto.raw_data) {
    require<ModelError>(std::ssize(*proto.raw_data) == bytes,
                        "it has {} bytes, but its type and shape need {}", proto.raw_data->size(), bytes);
    weight = std::make_shared<Weight>(file_, as_bytes(std::span(*proto.raw_data)), allocator_);
  } else {
    // Only types that divide a byte share the entries of a field.
    const int64_t entries = bits == 2 || bits == 4 ? bytes : count;
    ConstMemory memory = type == DataType::float32 ? narrow_copy(proto.floats, count, width, allocator_)
                         : type == DataType::float64
                             ? narrow_copy(proto.doubles, count, width, allocator_)
                             : narrow_copy(proto.integers, entries, width, allocator_);
    weight = std::make_shared<Weight>(std::move(memory), entries * width, allocator_);
    if (bits == 6) return {type, proto.shape, weight};
  }
  if (bits < 8)
    weight = std::make_shared<Weight>(unpack(*weight, count, bits, allocator_), count, allocator_);
  return {type, proto.shape, weight};
}

StoredTensor TensorReader::read_strings(const TensorProto& proto, int64_t count) {
  require<ModelError>(std::ssize(proto.strings) == count, "it has {} strings, but its shape needs {}",
                      proto.strings.size(), count);
  return store_strings(make_strings(proto.strings, proto.shape), allocator_);
}

std::shared_ptr<Weight> TensorReader::read_external(const Pairs& entries, int64_t bytes) {
  std::string_view location;
  int64_t offset = 0;
  for (const auto& [key, value] : entries) {
    if (key == "location") location = value;
    if (key == "offset") offset = parse_size(key, value);
    if (key == "length") {
      require<ModelError>(parse_size(key, value) == bytes,
                          "its external data has {} bytes, but its type and shape need {}", value, bytes);
    }
  }
  // Only the name is checked: a link inside the folder may lead anywhere, as those of a download cache do.
  const std::filesystem::path relative = std::filesystem::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." || location.contains('\0')) {
    fail<ModelError>("its external data {} is not inside the model's folder", quote(location));
  }
  if (!folder_)
    fail<ModelError>("its data is in the external file {}: load the model by its path", quote(location));

  std::shared_ptr<const MappedFile>& file = external_[relative];
  try {
    if (!file) file = open_file(*folder_ / relative);
  } catch (const ModelError&) {
    rethrow_within("its external data file is missing");
  }
  const int64_t size = std::ssize(file->bytes());
  if (offset > size || bytes > size - offset) {
    const std::string_view start(reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size());
    fail<ModelError>("its {} bytes at offset {} lie past the end of {}, which has {} and {}", bytes, offset,
                     quote(location), size,
                     is_lfs_pointer(start) ? "is a Git LFS pointer" : "may be truncated");
  }
  return std::make_shared<Weight>(file, file->bytes().subspan(offset, bytes), allocator_);
}

}  // namespace supple::onnx

#pragma once

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include <supple/supple.hpp>

namespace supple::testing {

/// Writes the few messages of ONNX that these tests need. A size of -1 is free.
class GraphWriter {
 public:
  GraphWriter& input(const std::string& name, DataType type, const Tensor::Shape& shape) {
    std::string sizes;
    for (const std::int64_t size : shape) sizes += field(1, number(1, size));
    bytes_ +=
        field(11, field(1, name) + field(2, field(1, number(1, static_cast<int>(type)) + field(2, sizes))));
    return *this;
  }

  GraphWriter& weight(const std::string& name, const Tensor::Shape& shape, float value) {
    const Tensor tensor(DataType::float32, shape);
    std::ranges::fill(tensor.values<float>(), value);
    std::string message = number(2, 1) + field(8, name);
    for (const std::int64_t size : shape) message += number(1, size);
    bytes_ +=
        field(5, message + field(9, std::string(static_cast<char*>(tensor.data()), tensor.size_in_bytes())));
    return *this;
  }

  /// `op` is "Name" or "domain::Name". `attributes` are those of the functions below, joined.
  GraphWriter& node(const std::string& op, const std::vector<std::string>& inputs, const std::string& output,
                    const std::string& attributes = "") {
    const std::size_t colons = op.find("::");
    std::string message = field(2, output) + attributes;
    message += colons == std::string::npos ? field(4, op)
                                           : field(7, op.substr(0, colons)) + field(4, op.substr(colons + 2));
    for (const std::string& input : inputs) message += field(1, input);
    bytes_ += field(1, message);
    return *this;
  }

  GraphWriter& output(const std::string& name) {
    bytes_ += field(12, field(1, name));
    return *this;
  }

  std::string as_attribute(const std::string& name) const {
    return field(5, field(1, name) + field(6, bytes_) + number(20, 5));
  }

  static std::string text(const std::string& name, const std::string& value) {
    return field(5, field(1, name) + field(4, value) + number(20, 3));
  }

  static std::string integer(const std::string& name, std::int64_t value) {
    return field(5, field(1, name) + number(3, value) + number(20, 2));
  }

  static std::string integers(const std::string& name, const std::vector<std::int64_t>& values) {
    std::string message = field(1, name) + number(20, 7);
    for (const std::int64_t value : values) message += number(8, value);
    return field(5, message);
  }

  std::string file() const {
    std::string model = number(1, 8) + field(7, bytes_) + field(8, number(2, 17));
    for (const char* domain : {"ai.supple", "local"}) model += field(8, field(1, domain) + number(2, 1));
    return model;
  }

  Model load(const LoadOptions& options = {}) const {
    const std::string model = file();
    return Model::load(std::as_bytes(std::span(model)), options);
  }

 private:
  static std::string field(std::uint32_t tag, const std::string& content) {
    std::string bytes;
    protozero::pbf_writer(bytes).add_string(tag, content);
    return bytes;
  }

  static std::string number(std::uint32_t tag, std::int64_t value) {
    std::string bytes;
    protozero::pbf_writer(bytes).add_int64(tag, value);
    return bytes;
  }

  std::string bytes_;
};

}  // namespace supple::testing

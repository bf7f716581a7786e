// Any bytes give a model or an `Error`, and a model gives outputs or an `Error`.

#include <algorithm>

#include <supple/objects.hpp>
#include <supple/supple.hpp>

#include "base/error.hpp"
#include "base/memory.hpp"

namespace supple {
namespace {

constexpr std::int64_t most_elements = 1 << 14;

/// Elements of 0 and 1, which suit most indices, sizes and axes. No tensor if it would be large.
Tensor made_up(const TensorInfo& input, std::int64_t free_size) {
  Tensor::Shape shape;
  for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>(2)))
    shape.push_back(axis.size.value_or(free_size));
  const DataType type = input.dtype.value_or(DataType::float32);
  const std::int64_t count = element_count(shape, type);
  if (count < 0 || count > most_elements) return {};
  const auto held = [&](std::size_t part, std::int64_t size) {
    require<InputError>(!is_container(input.holds.at(part)), "no containers of containers are made up");
    return made_up({.dtype = input.holds[part], .shape = std::vector<Dimension>(1)}, size);
  };
  if (type == DataType::string) return make_strings(std::vector<std::string_view>(count, "a 1"), shape);
  if (type == DataType::sequence) return make_sequence({held(0, free_size), held(0, 1)});
  if (type == DataType::map) return make_map(held(0, 1), held(1, 1));

  Tensor tensor(type, shape);
  auto* bytes = static_cast<std::uint8_t*>(tensor.data());
  std::fill_n(bytes, tensor.size_in_bytes(), 0);
  for (std::int64_t i = 0; i < count; i += 2) bytes[i * size_of(type)] = 1;
  return tensor;
}

void run(const Model& model, std::int64_t free_size) try {
  NamedTensors inputs;
  for (const TensorInfo& input : model.inputs()) {
    inputs.push_back({input.name, made_up(input, free_size)});
    if (!inputs.back().tensor) return;
  }
  for (const NamedTensor& output : model.run(inputs, {.timeout = 0.02})) output.tensor.clone();
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
}

void load_and_run(std::span<const std::byte> file) try {
  // This allocator adds no slack to a block, in which an overrun would go unseen.
  const Model model = Model::load(file, {.threads = 1,
                                         .optimize = file.size() % 4 != 0,
                                         .seed = 0,
                                         .memory_limit = 4 << 20,
                                         .allocator = std::pmr::new_delete_resource()});
  run(model, 3);
  run(model, std::ssize(file) % 3);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace
}  // namespace supple

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  supple::load_and_run(std::as_bytes(std::span(data, size)));
  return 0;
}

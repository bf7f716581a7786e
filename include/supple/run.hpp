#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <supple/tensor.hpp>

#pragma GCC visibility push(default)
namespace supple {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// The inputs or the outputs of a run.
class NamedTensors : public std::vector<NamedTensor> {
 public:
  using vector::vector;
  using vector::operator[];

  /// Throws `InputError` if there is none with that name.
  const Tensor& operator[](std::string_view name) const;
};

struct RunOptions {
  /// Which outputs to compute and return, in this order. By default all that are not carried.
  std::optional<std::vector<std::string>> outputs;
  /// Memory for some of the outputs, which must have their types and shapes. It may overlap an input.
  NamedTensors into;
  /// In seconds. Past it, the run throws `DeadlineError` when the running kernel ends.
  std::optional<double> timeout;
  /// Called about every 20 ms of a long run, on the calling thread. Whatever it throws stops the run.
  std::function<void()> poll;
  /// The CUDA stream whose work so far comes before the run, if any tensor given is on a GPU. Null is the
  /// default stream.
  void* stream = nullptr;
};

}  // namespace supple
#pragma GCC visibility pop

#pragma once

#include <mutex>

#include <supple/subscribers.hpp>

namespace supple::observe {

/// Creates a folder if need be, and returns its absolute path. Throws `InputError`.
std::filesystem::path make_folder(const std::filesystem::path& folder);

/// Writes nodes' tensors as `<number>-<node>.input0.npy` and so on, numbered in the order in which the nodes
/// ran. It goes on from the highest number in the folder, so that nothing there is overwritten.
class Dumper {
 public:
  explicit Dumper(const std::filesystem::path& folder);

  void write(const NodeValues& values);
  std::vector<std::filesystem::path> files() const;

 private:
  std::filesystem::path folder_;
  mutable std::mutex mutex_;
  std::int64_t next_ = 0;
  std::vector<std::filesystem::path> files_;
};

}  // namespace supple::observe

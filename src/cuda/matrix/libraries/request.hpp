#pragma once

// What the device asks of NVIDIA's libraries. Each is behind a module of its own, so that it is loaded only
// for a contest, and may be missing.

#include <map>
#include <mutex>

#include "cuda/matrix/product.hpp"

namespace supple::cuda {

enum class Activation : std::uint8_t { none, relu, gelu_tanh };

/// `output = activation(a * b + bias + residual)`, summed in float32. All have one float type, and lie in the
/// workspace or among the weights. There is one batch axis.
struct Request {
  Factors factors;  ///< A second tensor is the residual, with the output's strides.
  Activation activation = Activation::none;

  DataType type() const { return output().address.type; }
  const View& output() const { return factors.tensors.front(); }
  bool has_residual() const { return factors.tensors.size() > 1; }
};

/// What a module exports as `supple_make_rival`. It throws `DeviceError` if its library cannot do that.
using MakeRival = std::shared_ptr<const Rival> (*)(const Request& request);

template <class Library>
std::shared_ptr<const Rival> make_rival(const Request& request) {
  return std::make_shared<Library>(request);
}

inline void* pointer_to(math::Address address, std::byte* workspace) {
  return Run{.workspace = reinterpret_cast<char*>(workspace)}.resolve<void>(address);
}

/// In bytes, wherever the workspace lies.
inline int64_t alignment_of(math::Address address) { return std::gcd(address.offset, 64); }

/// A library's handle for the current context. Like that, it lasts as long as the process.
template <class Handle>
Handle shared_handle(const std::function<void(Handle*)>& create) {
  static std::mutex mutex;
  static std::map<CUcontext, Handle> handles;
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  const std::lock_guard lock(mutex);
  if (const auto found = handles.find(context); found != handles.end()) return found->second;
  Handle handle = nullptr;
  create(&handle);
  handles.emplace(context, handle);
  return handle;
}

}  // namespace supple::cuda

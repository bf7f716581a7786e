#pragma once

// From a kernel's source to a binary, through NVRTC and a cache on disk. None of this needs a GPU.

#include <span>
#include <string>
#include <string_view>

namespace supple::cuda {

/// A kernel: one instance of a function in the device's headers, which takes its arguments and the `Run`.
/// No text from a model may enter it.
struct Source {
  std::string header;       ///< Such as "cuda/kernels/map.cuh".
  std::string call;         ///< Such as "map<Tape, 2>". The kernel has the function's name.
  std::string definitions;  ///< What `call` needs besides the header, in the namespace `supple::cuda`.
  int threads = 256;        ///< The most in a block.
  int shared_bytes = 0;     ///< The most dynamic shared memory.
  int resident_blocks = 1;  ///< That should fit on a multiprocessor, which limits the registers.

  std::string name() const { return call.substr(0, call.find('<')); }
  std::string text() const;
};

/// What to compile for: a GPU's own code, or PTX for the driver to finish if NVRTC does not know that GPU.
struct Target {
  int architecture = 0;  ///< 90 for compute capability 9.0.
  bool is_native = true;
};
Target target_for(int compute_capability);

/// Takes the binary from the cache if that is sound, and otherwise compiles it and tries to put it there.
std::string compile(const Source& source, Target target);

/// The files that device code may include, as they were when this library was built.
struct Header {
  const char* path;
  const char* text;
};
std::span<const Header> embedded_headers();

}  // namespace supple::cuda

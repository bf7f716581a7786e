#pragma once

// What cuda.h declares is what this library exports.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <string>

namespace emulator {

/// A misuse of the driver or of the GPU, and the code that the driver answers it with.
struct Fault {
  CUresult code;
  std::string text;
};

[[noreturn, gnu::format(printf, 2, 3)]] void fail(CUresult code, const char* format, ...);

inline void require(bool condition, const char* text, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) fail(code, "%s", text);
}

}  // namespace emulator

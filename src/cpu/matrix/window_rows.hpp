#pragma once

// Windows copied whole, each into a row of a plain matrix, for tiles that read no table.

#include <cstring>

#include "cpu/matrix/tile.hpp"
#include "cpu/matrix/windows.hpp"
#include "cpu/simd.hpp"

namespace supple::cpu {

struct WindowBytes {
  const std::uint8_t* input = nullptr;
  int64_t pitch = 0;  ///< From one position of the input to the next.
  int64_t taken = 0;  ///< Of each position.
  int padding = 0;    ///< The byte that lies outside the input.
};

/// Fills a row of `target` for each of the `outputs`, with all its taps.
void copy_windows(const Windows& windows, WindowBytes source, Range outputs, Rows<std::uint8_t> target);

/// Spares short runs the call.
inline void copy_bytes(std::uint8_t* target, const std::uint8_t* source, int64_t count) {
  count < 32 ? copy_few_bytes(target, source, count) : void(std::memcpy(target, source, count));
}

}  // namespace supple::cpu

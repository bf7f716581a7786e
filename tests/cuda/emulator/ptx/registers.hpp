#pragma once

#include <map>

#include "machine/kernel.hpp"

namespace emulator {

/// A register of a kernel that is being decoded.
struct Value {
  Slot slot = 0;
  bool wide = false;

  Value low() const { return {slot}; }
  Value high() const { return {slot + 1}; }
};

/// Numbers registers without bound, as PTX does, and in the end packs them into few rows: thousands of
/// registers for each of a block's warps would not stay in the processor's caches.
class Registers {
 public:
  Registers();

  static Value special(Slot row) { return {2 * row}; }
  Value fresh(bool wide);
  /// Always wide.
  Value constant(uint64_t bits);

  /// `place` is where the code of the PTX instruction starts.
  void note_read(Value value, uint32_t place);
  void note_write(Value value, uint32_t place);

  /// Rewrites the kernel's slots to rows, and gives it its constants.
  void assign_rows(Kernel& kernel);

 private:
  static constexpr uint32_t never = UINT32_MAX;

  struct Register {
    bool wide = false;
    uint32_t row = never;
    uint32_t first = never;
    uint32_t last = 0;
    uint32_t first_read = never;
    uint32_t first_write = never;
  };

  void find_lifetimes(const std::vector<Instruction>& code);

  std::vector<Register> registers_;  ///< Each has two slots.
  std::map<uint64_t, Value> constants_;
};

}  // namespace emulator

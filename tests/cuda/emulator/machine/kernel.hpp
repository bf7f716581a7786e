#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace emulator {

constexpr int warp_size = 32;

/// 32 bits of a register, for every lane of a warp. A 64-bit register is two rows, the low one first.
struct alignas(64) Row {
  uint32_t lanes[warp_size];

  uint32_t& operator[](int lane) { return lanes[lane]; }
  uint32_t operator[](int lane) const { return lanes[lane]; }
  void fill(uint32_t value) {
    for (uint32_t& lane : lanes) lane = value;
  }
};

/// The number of a row.
using Slot = uint32_t;

/// The first rows of every warp.
namespace special {
enum : Slot {
  tid = 0,
  ntid = 3,
  ctaid = 6,
  nctaid = 9,
  laneid = 12,
  warpid,
  dynamic_shared_size,
  carry,
  count,
};
}  // namespace special

enum class Space : uint8_t { generic, global, shared, local, parameter };

/// Where the other spaces appear among generic addresses. The low half is not 0, so that a generic
/// address cut to 32 bits does not pass for a shared one.
constexpr uint64_t window(Space space) {
  return space <= Space::global ? 0 : (uint64_t{0x70} + static_cast<uint64_t>(space)) << 56 | 1 << 24;
}

/// Shared addresses. Static and dynamic memory lie apart, so that neither can be overrun into the other.
constexpr uint32_t static_shared_start = 1024;
constexpr uint32_t dynamic_shared_start = 64 * 1024;

struct Instruction;
class Warp;
using Handler = void (*)(const Instruction&, Warp&);
using Combine = uint64_t (*)(uint64_t old, uint64_t b, uint64_t c);

/// One step of a warp. A PTX instruction decodes to one or a few.
struct Instruction {
  Handler run = nullptr;
  int64_t immediate = 0;  ///< An address's offset, a branch's target, or a choice that the handler defines.
  Combine combine = nullptr;
  int32_t line = 0;
  Space space = Space::generic;
  uint8_t bytes = 0;  ///< How much memory each lane touches.
  uint8_t slot_count = 0;
  bool jumps = false;
  bool may_race = false;  ///< An atomic or volatile access, or one with an ordering.
  std::array<Slot, 14> slots{};
};

struct Parameter {
  uint32_t offset;
  uint32_t size;
};

struct Kernel {
  std::string name;
  std::string_view source;          ///< The whole module's PTX.
  std::vector<Instruction> code;    ///< Empty for a kernel of a cubin.
  std::vector<uint32_t> constants;  ///< The values of the rows after the special ones.
  std::vector<Parameter> parameters;
  uint32_t row_count = 0;
  uint32_t parameter_bytes = 0;
  uint32_t local_bytes = 0;
  uint32_t static_shared_bytes = 0;
  uint32_t max_threads = 1024;
};

/// `PTX line 12: add.s32 %r1, %r2, 1;`
std::string quote_line(std::string_view source, int line);

}  // namespace emulator

// wgmma, with both operands in shared memory, along the depth, in swizzled rows of 128 bytes. Each warp works
// out its own 16 rows, which lie in its registers as in matrix.cpp.

#include <cstring>
#include <string>

#include "instructions/families.hpp"
#include "instructions/halves.hpp"
#include "instructions/lanes.hpp"
#include "machine/launch.hpp"

namespace emulator {
namespace {

constexpr int depth = 16;

/// The shared address of a row of the matrix that the descriptor in `slot` gives.
uint32_t address_of(Warp& warp, Slot slot, uint32_t row) {
  const auto descriptor = get<uint64_t>(&warp[slot], 0);
  const uint64_t bytes_of_eight_rows = (descriptor >> 32 & 0x3FFF) * 16;
  require(descriptor >> 46 == 1 << 16, "the emulator knows only the 128-byte swizzle",
          CUDA_ERROR_ILLEGAL_INSTRUCTION);
  // Only 18 bits of an address fit, and dynamic memory starts further up here than on a GPU.
  const uint32_t start = (descriptor & 0x7FFF) * 16;
  return start + row / 8 * bytes_of_eight_rows + row % 8 * TensorMap::row_bytes;
}

template <float (*widen)(uint32_t)>
void read_row(Warp& warp, uint32_t address, float* values) {
  uint16_t bits[depth];
  for (const uint32_t half : {0, 1})
    std::memcpy(&bits[size_t{8} * half],
                &warp.block.shared[warp.block.shared_offset(swizzled(address + 16 * half), 16)], 16);
  for (int k = 0; k < depth; ++k) values[k] = widen(bits[k]);
}

/// Slots: the two descriptors. The immediate is the number of columns.
template <float (*widen)(uint32_t)>
void begin_product(const Instruction& i, Warp& warp) {
  require(warp.live() == all_lanes, "needs all 32 threads of the warp", CUDA_ERROR_ILLEGAL_INSTRUCTION);
  if (!warp.gather(all_lanes)) return;
  const uint32_t first = warp.index % 4 * 16;
  for (uint32_t row = 0; row < 16; ++row)
    read_row<widen>(warp, address_of(warp, i.slots[0], first + row), &warp.left_piece[size_t{depth} * row]);
  const auto hold = [&](uint32_t address, uint32_t rows) {
    const uint32_t bytes = rows * TensorMap::row_bytes;
    warp.block.pipelines.hold(warp.index, warp.block.shared_offset(address & -TensorMap::row_bytes, bytes),
                              bytes);
  };
  hold(address_of(warp, i.slots[0], first), 16);
  hold(address_of(warp, i.slots[1], 0), i.immediate);
}

/// Slots: four sums, the right descriptor, and whether they keep what they had. The immediate is the first of
/// their eight columns.
template <float (*widen)(uint32_t)>
void add_columns(const Instruction& i, Warp& warp) {
  using Octet [[gnu::vector_size(32)]] = float;
  Octet right[depth];
  for (int column = 0; column < 8; ++column) {
    float values[depth];
    read_row<widen>(warp, address_of(warp, i.slots[4], i.immediate + column), values);
    for (int k = 0; k < depth; ++k) right[k][column] = values[k];
  }
  Octet products[16] = {};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < depth; ++k) products[row] += warp.left_piece[depth * row + k] * right[k];
  }
  const bool keeps = warp[i.slots[5]][0] != 0;
  for (int n = 0; n < 4; ++n) {
    write<float>(warp, i.slots[n], [&](int lane) {
      return (keeps ? get<float>(&warp[i.slots[n]], lane) : 0) +
             products[n / 2 * 8 + lane / 4][lane % 4 * 2 + n % 2];
    });
  }
}

void decode_product(Decoder& d, Statement& s) {
  const size_t columns = 2 * s[0].parts.size();
  const std::string shape = "m64n" + std::to_string(columns) + "k16";
  s.take_all({shape, "f32"});
  const Type type = s.take_type();
  const bool is_plain = s[4].number == 1 && s[5].number == 1 && s[6].number == 0 && s[7].number == 0;
  if (s.take_type() != type || type.width != 16 || !is_plain) unsupported();
  const bool is_bfloat = type.kind == Type::bfloat;
  const Value right = d.source(s[2], b64);
  d.emit(is_bfloat ? begin_product<from_bf16> : begin_product<from_f16>, {d.source(s[1], b64), right})
      .immediate = static_cast<int64_t>(columns);
  for (size_t column = 0; column < columns; column += 8) {
    std::vector<Value> values;
    for (const Operand& sum : std::span(s[0].parts).subspan(column / 2, 4)) values.push_back(d.source(sum));
    values.insert(values.end(), {right, d.source(s[3])});
    d.emit(is_bfloat ? add_columns<from_bf16> : add_columns<from_f16>, values).immediate =
        static_cast<int64_t>(column);
  }
}

}  // namespace

bool decode_warpgroup(Decoder& d, Statement& s) {
  if (s.name != "wgmma" && s.name != "setmaxnreg") return false;
  s.take_all({"sync", "aligned"});
  if (s.take("mma_async")) {
    decode_product(d, s);
  } else if (s.take("commit_group")) {
    d.emit([](const Instruction&, Warp& warp) { warp.block.pipelines.commit(warp.index); });
  } else if (s.take("wait_group")) {
    d.emit([](const Instruction& i, Warp& warp) {
       warp.block.pipelines.await(warp.index, i.immediate);
     }).immediate = static_cast<int64_t>(s[0].number);
  } else {
    s.ignore({"fence", "inc", "dec", "u32"});
  }
  return true;
}

}  // namespace emulator

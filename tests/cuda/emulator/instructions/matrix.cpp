// Tensor cores. The layouts are those of the PTX ISA's "Matrix Fragments for mma.m16n8k16 with floating
// point type" and "ldmatrix": in each 8x8 piece, lane l holds row l / 4, columns 2 * (l % 4) and the next.

#include <cmath>
#include <cstring>

#include "fault.hpp"
#include "instructions/families.hpp"
#include "instructions/halves.hpp"
#include "instructions/lanes.hpp"
#include "machine/access.hpp"

namespace emulator {
namespace {

bool gather_whole_warp(Warp& warp) {
  require(warp.live() == all_lanes, "needs all 32 threads of the warp", CUDA_ERROR_ILLEGAL_INSTRUCTION);
  return warp.gather(all_lanes);
}

/// One register's 8x8 piece, in row-major order.
template <float (*widen)(uint32_t)>
void unpack(const Row& row, float* piece) {
  for (int lane = 0; lane < warp_size; ++lane) {
    piece[2 * lane] = widen(row[lane]);
    piece[2 * lane + 1] = widen(row[lane] >> 16);
  }
}

/// Slots: 4 of D, 4 of A, 2 of B, 4 of C. A's pieces go down and then across; B's are transposed.
template <float (*widen)(uint32_t)>
void multiply(const Instruction& i, Warp& warp) {
  if (!gather_whole_warp(warp)) return;
  float a[2][16][8];   // By half of k, row, k.
  float b_t[2][8][8];  // By half of k, column, k.
  for (int piece = 0; piece < 4; ++piece)
    unpack<widen>(warp[i.slots[4 + piece]], a[piece / 2][piece % 2 * 8]);
  for (int piece = 0; piece < 2; ++piece) unpack<widen>(warp[i.slots[8 + piece]], b_t[piece][0]);
  float b[16][8];
  for (int k = 0; k < 16; ++k) {
    for (int column = 0; column < 8; ++column) b[k][column] = b_t[k / 8][column][k % 8];
  }

  using Octet [[gnu::vector_size(32)]] = float;
  float products[2][64];
  for (int row = 0; row < 16; ++row) {
    Octet sum{};
#pragma GCC unroll 16
    for (int k = 0; k < 16; ++k) sum += a[k / 8][row][k % 8] * std::bit_cast<Octet>(b[k]);
    std::memcpy(&products[row / 8][row % 8 * 8], &sum, sizeof sum);
  }
  Row results[4];
  for (int n = 0; n < 4; ++n) {
    const Row* c = &warp[i.slots[10 + n]];
    for (int lane = 0; lane < warp_size; ++lane) {
      results[n][lane] = register_bits(get<float>(c, lane) + products[n / 2][2 * lane + n % 2]);
    }
  }
  for (int n = 0; n < 4; ++n) warp[i.slots[n]] = results[n];
}

/// Slots: the address, then a register for each matrix. Lanes 8m to 8m + 7 point at the rows of matrix m.
template <bool transposed>
void load_matrices(const Instruction& i, Warp& warp) {
  if (!gather_whole_warp(warp)) return;
  const int count = i.slot_count - 1;
  Pointers rows;
  locate(i, warp, all_lanes >> (warp_size - 8 * count), Access::read, rows);
  for (int m = 0; m < count; ++m) {
    uint16_t matrix[8][8];
    for (int row = 0; row < 8; ++row) std::memcpy(matrix[row], rows[8 * m + row], sizeof matrix[row]);
    const auto at = [&](int row, int column) -> uint32_t {
      return transposed ? matrix[column][row] : matrix[row][column];
    };
    Row& target = warp[i.slots[1 + m]];
    for (int lane = 0; lane < warp_size; ++lane) {
      target[lane] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  }
}

void decode_multiply(Decoder& d, Statement& s) {
  s.take_all({"sync", "aligned", "m16n8k16", "row", "col", "f32", "f32"});
  const Type type = s.take_type();
  if (s.take_type() != type || type.width != 16) unsupported();
  std::vector<Value> values;
  for (const Operand& part : s[0].parts) values.push_back(d.target(part));
  for (const int matrix : {1, 2, 3}) {
    for (const Operand& part : s[matrix].parts) values.push_back(d.source(part, matrix == 3 ? f32 : b32));
  }
  if (values.size() != 14) unsupported();
  d.emit(type.kind == Type::bfloat ? multiply<from_bf16> : multiply<from_f16>, values);
}

void decode_load(Decoder& d, Statement& s) {
  s.take_all({"sync", "aligned", "m8n8", "b16"});
  const int count = s.take_any({"x1", "x2", "x4"});
  if (count < 0 || s[0].parts.size() != 1U << count) unsupported();
  const Address address =
      d.address(s[1], s.take_any({"shared", "shared::cta"}) < 0 ? Space::generic : Space::shared);
  std::vector<Value> values;
  for (const Operand& part : s[0].parts) values.push_back(d.target(part));
  emit_access(d, s.take("trans") ? load_matrices<true> : load_matrices<false>, address, 16, values);
}

}  // namespace

bool decode_matrix(Decoder& d, Statement& s) {
  if (s.name == "mma") {
    decode_multiply(d, s);
  } else if (s.name == "ldmatrix") {
    decode_load(d, s);
  } else {
    return false;
  }
  return true;
}

}  // namespace emulator

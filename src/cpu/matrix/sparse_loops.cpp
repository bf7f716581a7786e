#include "cpu/matrix/sparse_loops.hpp"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matrix/sparse_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

constexpr int together = 8 / panel_vectors;
static_assert(together <= most_panels_together);
constexpr int64_t panel_columns = panel_vectors * lanes;

/// Floats that are not equal would leave out NaN on some targets.
HWY_INLINE FloatMask counts(Floats x) { return hn::Not(x == broadcast(0)); }

float estimate_density(const void* elements, DataType type, int64_t count) {
  const int64_t samples = std::min(512 / lanes, count / lanes);
  // An odd number of vectors apart, so that they do not all fall on the same channels.
  const int64_t step = ((count / lanes / samples - 1) | 1) * lanes;
  return with_floats(type, [&]<class T>(T) HWY_ATTR {
    std::size_t found = 0;
    for (int64_t sample = 0; sample < samples; ++sample)
      found += hn::CountTrue(FloatTag(), counts(load(static_cast<const T*>(elements) + sample * step)));
    return static_cast<float>(found) / static_cast<float>(samples * lanes);
  });
}

HWY_INLINE std::uint64_t bits_of(FloatMask mask) {
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(FloatTag(), mask, bytes);
  return bytes[0] | bytes[1] << 8;
}

HWY_INLINE std::uint64_t find_nonzeros(const float* run, int64_t depth) {
  std::uint64_t bits = 0;
  if (depth == longest_chunk) {
    SUPPLE_UNROLLED for (int k = 0; k < longest_chunk; k += lanes) bits |= bits_of(counts(load(run + k)))
                                                                           << k;
  } else {
    for (int k = 0; k < depth; k += lanes)
      bits |= bits_of(counts(load_first(run + k, std::min(lanes, depth - k)))) << k;
  }
  return bits;
}

template <int64_t floats>
HWY_INLINE void fetch_row(const float* row) {
  SUPPLE_UNROLLED for (int64_t i = 0; i < floats; i += memory_alignment / 4) __builtin_prefetch(row + i);
}

/// One chunk's part of the work.
struct Chunk {
  int64_t segment = 0;
  Range depth;
  int64_t b_row = 0;
  bool is_first = false;
  /// How far past its own weights those of the next chunk lie, and how much of each panel's a row fetches.
  int64_t upcoming_offset = 0;
  int64_t bytes_per_row = 0;
};

template <class B, bool is_last>
HWY_NOINLINE void multiply_chunk(const SparseStrip& strip, const Chunk chunk) {
  float* partial = strip.partial_sums;
  const B* b[together];
  SUPPLE_UNROLLED for (int p = 0; p < together; ++p) {
    b[p] = reinterpret_cast<const B*>(strip.b[p]) + chunk.b_row * panel_columns;
  }
  const Left a = strip.a;
  const auto run_of = [&](int64_t row) HWY_ATTR {
    const float* run[1];
    a.find_runs(std::min(row, a.rows - 1), chunk.segment, chunk.depth.begin, run);
    return run[0];
  };
  int64_t upcoming = chunk.upcoming_offset;
  // A row ahead, so that the end of a row's loop is known early.
  std::uint64_t next_places = find_nonzeros(run_of(0), chunk.depth.size());
  for (int64_t row = 0; row < a.rows; ++row, partial += together * panel_columns) {
    const float* run = run_of(row);
    std::uint64_t places = std::exchange(next_places, find_nonzeros(run_of(row + 1), chunk.depth.size()));
    Sums<1, panel_vectors> sums[together];
    SUPPLE_UNROLLED for (int p = 0; p < together; ++p) {
      sums[p].start(Rows<const float>{chunk.is_first ? strip.bias : partial}.from(0, p * panel_columns),
                    lanes);
    }
    fetch_row<longest_chunk>(run_of(row + 4));
    if constexpr (is_last) {
      SUPPLE_UNROLLED for (int p = 0; p < together; ++p) {
        if (strip.addend) fetch_row<panel_columns>(strip.addend.from(row + 2, p * panel_columns).data);
        fetch_row<panel_columns>(strip.c[p].from(row + 2, 0).data);
      }
    }
    for (const int64_t end = upcoming + chunk.bytes_per_row; upcoming < end; upcoming += memory_alignment) {
      SUPPLE_UNROLLED for (int p = 0; p < together; ++p) {
        __builtin_prefetch(reinterpret_cast<const char*>(b[p]) + upcoming, 0, 2);
      }
    }
    for (; places != 0; places &= places - 1) {
      const std::uint64_t k = hwy::Num0BitsBelowLS1Bit_Nonzero64(places);
      const Floats x = broadcast(run[k]);
      SUPPLE_UNROLLED for (int p = 0; p < together; ++p) {
        const B* weights = b[p] + k * panel_columns;
        asm("" : "+r"(weights));  // An indexed address would cost Intel's cores a second operation.
        SUPPLE_UNROLLED for (int v = 0; v < panel_vectors; ++v) {
          sums[p].at[0][v] = hn::MulAdd(x, load(weights + v * lanes), sums[p].at[0][v]);
        }
      }
    }
    SUPPLE_UNROLLED for (int p = 0; p < together; ++p) {
      if constexpr (is_last) {
        sums[p].finish(strip.addend.from(row, p * panel_columns), strip.ending, strip.c[p].from(row, 0),
                       lanes);
      } else {
        sums[p].finish({}, {}, {partial + p * panel_columns}, lanes);
      }
    }
  }
}

void multiply(const SparseStrip& strip) {
  const Pieces& chunks = strip.chunks;
  const Left& a = strip.a;
  const int64_t row_bytes = panel_columns * (strip.type == DataType::float32 ? 4 : 2);
  const int64_t fetched =
      strip.upcoming != nullptr ? round_up(chunks.step * row_bytes / a.rows, memory_alignment) : 0;
  const auto chunk_at = [&](int64_t segment, int64_t index) {
    return Chunk{segment, chunks[index], a.row_met_by(segment) + chunks[index].begin, segment + index == 0,
                 0,       fetched};
  };
  Chunk chunk = chunk_at(0, 0);
  with_floats(strip.type, [&]<class B>(B) HWY_ATTR {
    for (int64_t segment = 0; segment < a.segments; ++segment) {
      for (int64_t index = segment == 0 ? 1 : 0; index < chunks.count; ++index) {
        const Chunk next = chunk_at(segment, index);
        chunk.upcoming_offset = (next.b_row - chunk.b_row) * row_bytes;
        multiply_chunk<B, false>(strip, chunk);
        chunk = next;
      }
    }
    if (strip.upcoming != nullptr)
      chunk.upcoming_offset = strip.upcoming - strip.b[0] + (a.row_met_by(0) - chunk.b_row) * row_bytes;
    multiply_chunk<B, true>(strip, chunk);
  });
}

}  // namespace

const SparseLoops& sparse_loops() {
  static constexpr SparseLoops loops{together, estimate_density, multiply};
  return loops;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(sparse_loops);

const SparseLoops& SparseLoops::chosen() { return SUPPLE_DISPATCH(sparse_loops)(); }

}  // namespace supple::cpu
#endif

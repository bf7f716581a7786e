#include "cuda/matrix/packing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "cuda/tape.hpp"
#include "runtime/constant_views.hpp"

namespace supple::cuda {
namespace {

/// A strided tensor on the host, as the rows of its packed form.
struct Rearrangement {
  /// As many rows as fill a cache line of a source that is transposed.
  static constexpr int64_t band = 32;

  Sizes sizes;
  Sizes strides;
  DataType type;
  int64_t pitch;

  int64_t rows() const { return product_of(std::span(sizes).first(sizes.size() - 1)); }

  int64_t bytes() const { return rows() * pitch * size_of(type); }
  int64_t bands() const { return divide_up(rows(), band); }

  bool changes_nothing() const {
    int64_t dense = 1;
    for (int64_t axis = std::ssize(sizes) - 1; axis >= 0; dense *= sizes[axis--]) {
      if (sizes[axis] != 1 && strides[axis] != dense) return false;
    }
    return pitch == sizes.back();
  }

  /// Copies a band to its packed place, or back from there.
  template <bool packs>
  void move(int64_t index, const std::byte* from, std::byte* to) const {
    size_of(type) == 2 ? move<packs, 2>(index * band, from, to) : move<packs, 4>(index * band, from, to);
  }

 private:
  template <bool packs, int width>
  void move(int64_t first_row, const std::byte* from, std::byte* to) const {
    const int64_t count = std::min(band, rows() - first_row);
    const int64_t columns = sizes.back();
    const int64_t step = strides.back();
    const int64_t padded = pitch;
    int64_t starts[band];
    for (int64_t row = 0; row < count; ++row) starts[row] = start_of(first_row + row);
    for (int64_t first = 0; first < columns; first += band) {
      for (int64_t row = 0; row < count; ++row) {
        for (int64_t column = first; column < std::min(first + band, columns); ++column) {
          const int64_t original = (starts[row] + column * step) * width;
          const int64_t packed = ((first_row + row) * padded + column) * width;
          std::memcpy(to + (packs ? packed : original), from + (packs ? original : packed), width);
        }
      }
    }
    for (int64_t row = 0; packs && row < count; ++row)
      std::memset(to + ((first_row + row) * padded + columns) * width, 0, (padded - columns) * width);
  }

  int64_t start_of(int64_t row) const {
    int64_t start = 0;
    for (int64_t axis = std::ssize(sizes) - 2; axis >= 0; row /= sizes[axis--])
      start += row % sizes[axis] * strides[axis];
    return start;
  }
};

ConstMemory pack(const math::ConstantView& view, const Rearrangement& layout, Device& device) {
  Device::Packing packing{
      .key = fmt::format(" rows of {} {} at {} sizes {} strides {}", layout.pitch, view.type, view.offset,
                         fmt::join(layout.sizes, ","), fmt::join(layout.strides, ",")),
      .bytes = layout.bytes(),
      .pack = [&](const std::byte* original, std::byte* packed) {
        device.pool().run(layout.bands(), [&](int64_t band, int /*thread*/) {
          layout.move<true>(band, original + view.offset * size_of(view.type), packed);
        });
      }};
  if (runtime::covers_weight(view)) {
    packing.unpack = [layout](const std::byte* packed, std::byte* original) {
      for (int64_t band = 0; band < layout.bands(); ++band) layout.move<false>(band, packed, original);
    };
  }
  return device.packed(*view.weight, packing);
}

}  // namespace

Sizes permuted(std::span<const int64_t> values, std::span<const int> order) {
  Sizes result(order.size());
  std::ranges::transform(order, result.begin(), [&](int axis) { return values[axis]; });
  return result;
}

PackedWeights::PackedWeights(const math::ConstantView& view, std::span<const int> order, int64_t pitch,
                             Device& device) {
  const Rearrangement layout{permuted(view.sizes, order), permuted(view.strides, order), view.type, pitch};
  const bool is_ready = layout.changes_nothing() && runtime::covers_weight(view);
  memory_ = is_ready ? device.upload(*view.weight) : pack(view, layout, device);
  address_ = address_of(memory_, view.type);
}

Padder::Padder(DataType type, int64_t rank, Device& device)
    : function_(device.function({.header = "cuda/matrix/kernels/pad.cuh",
                                 .call = fmt::format("pad_rows<{}, {}>", word_name(size_of(type)), rank)})) {}

math::Address Padder::copy(const View& source, const Sizes& sizes, int64_t pitch, Steps& steps) const {
  Sizes chunks = sizes;
  chunks.back() = pitch / chunk_size_of(source.address.type);
  const int64_t count = product_of(chunks);
  const math::Address output = steps.scratch(count * chunk_bytes, source.address.type);
  steps.launch(function_, steps.blocks_for_threads(count), PadArguments{count, sizes.back(), output});
  for (const int64_t size : chunks) steps.append(Divisor(size));
  source.append_to(steps);
  return output;
}

}  // namespace supple::cuda

#include "cuda/matrix/tensor_maps.hpp"

#include <algorithm>
#include <array>

namespace supple::cuda {
namespace {

constexpr int element_bytes = 2;
constexpr int chunk_size = chunk_bytes / element_bytes;

struct Axis {
  int64_t size;
  int64_t stride_bytes;
  int box;
};

/// The depth, of which a box has one stage, and three more axes.
CUtensorMap encode(const char* address, int64_t depth, const std::array<Axis, 3>& axes) {
  std::array<cuuint64_t, 4> sizes{static_cast<cuuint64_t>(depth)};
  std::array<cuuint64_t, 3> strides{};
  std::array<cuuint32_t, 4> box{streamed_depth};
  constexpr std::array<cuuint32_t, 4> steps{1, 1, 1, 1};
  std::ranges::transform(axes, sizes.begin() + 1, &Axis::size);
  std::ranges::transform(axes, strides.begin(), &Axis::stride_bytes);
  std::ranges::transform(axes, box.begin() + 1, &Axis::box);
  CUtensorMap map;
  check(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, sizes.size(), const_cast<char*>(address),
                               sizes.data(), strides.data(), box.data(), steps.data(),
                               CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describing a tensor");
  return map;
}

const char* pointer_to(const View& weights) { return Run().resolve<const char>(weights.address); }

}  // namespace

TensorMaps::TensorMaps(const Tiling& tiling, const ProductSizes& sizes, std::span<const View> weights,
                       int64_t left_pitch, Device& device)
    : origin_(pointer_to(weights[0])) {
  const Current current(device.hardware().context);
  std::vector<CUtensorMap> maps(1);
  if (0 < left_pitch && left_pitch <= INT32_MAX && left_pitch % chunk_size == 0) {
    constexpr int64_t reach = int64_t{1} << offset_bits;
    left_pitch_ = left_pitch;
    maps[0] = encode(origin_, sizes.depth,
                     {{{tiling.rows, left_pitch * element_bytes, tiling.rows},
                       {reach, chunk_bytes, 1},
                       {reach, reach * chunk_bytes, 1}}});
  }
  // Of each 8 columns, the first two go to the first quarter of a tile, the next two to the second, and so
  // on.
  for (std::size_t part = 0; part < weights.size(); ++part) {
    const int64_t pitch = weights[part].strides.back() * element_bytes;
    maps.push_back(
        encode(pointer_to(weights[part]), sizes.depth,
               {{{2, pitch, 2}, {sizes.parts[part] / 8, 8 * pitch, tiling.columns / 8}, {4, 2 * pitch, 4}}}));
  }
  memory_ = device.store(maps.data(), std::ssize(maps) * int64_t{sizeof(CUtensorMap)});
}

const char* TensorMaps::of_part(std::size_t part) const {
  return reinterpret_cast<const char*>(memory_.get()) + (1 + part) * sizeof(CUtensorMap);
}

const char* TensorMaps::of_left(const View& left) const {
  const std::span steps = std::span(left.strides).first(left.strides.size() - 1);
  const bool fits = steps.back() == left_pitch_ &&
                    std::ranges::all_of(steps, [](int64_t stride) { return stride % chunk_size == 0; });
  return fits ? reinterpret_cast<const char*>(memory_.get()) : nullptr;
}

}  // namespace supple::cuda

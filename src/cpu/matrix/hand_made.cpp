#include "cpu/matrix/hand_made.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cpu/conversion.hpp"

namespace supple::cpu {
namespace {

bool looks_hand_made(const std::byte* elements, DataType type, int64_t count) {
  // Runs from all over the weight, since reading the whole of each would slow a load.
  constexpr int64_t run = 61;
  const int64_t step = std::max(run, count / 16 | 1);
  const Conversion widen(type, DataType::float32);
  int64_t zeros = 0;
  int64_t negatives = 0;
  int64_t positives = 0;
  bool are_coarse = true;
  for (int64_t first = 0; first < count; first += step) {
    const int64_t size = std::min(run, count - first);
    float copy[run];
    float wide[run];
    std::memcpy(copy, elements + first * size_of(type), size * size_of(type));
    if (widen) widen(copy, wide, size);
    for (const float x : std::span(widen ? wide : copy, size)) {
      ++(x == 0 ? zeros : x < 0 ? negatives : positives);
      are_coarse = are_coarse && 256 * x == std::rint(256 * x);
    }
  }
  return are_coarse || negatives == 0 || positives == 0 || zeros >= negatives + positives;
}

}  // namespace

bool is_hand_made(const math::ConstantView& view, Device& device) {
  const auto find = [&](const std::byte* original) {
    const Memory answer = device.allocate(sizeof(bool));
    new (answer.get()) bool(
        looks_hand_made(original, view.type, view.weight->size_in_bytes() / size_of(view.type)));
    return Weight::Packed{answer};
  };
  // The weight remembers the answer, which its other kernels need after its bytes have gone.
  return *reinterpret_cast<const bool*>(view.weight->packed("is hand-made", find).get());
}

}  // namespace supple::cpu

// The operators of object detectors. How much work a box takes depends on its numbers, so they run on the
// host.

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/common.hpp"
#include "ops/host.hpp"

namespace supple::ops {
namespace {

using namespace ir;

struct Box {
  float low[2];
  float high[2];

  /// From a centre and two lengths, or from any two opposite corners.
  Box(const float* numbers, bool is_centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis];
      const float b = numbers[axis + 2];
      low[axis] = is_centred ? a - b / 2 : std::min(a, b);
      high[axis] = is_centred ? a + b / 2 : std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  bool overlaps(const Box& other, float threshold) const {
    float common = 1;
    for (int axis = 0; axis < 2; ++axis) {
      common *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0f);
    }
    return common > 0 && common / (area() + other.area() - common) > threshold;
  }
};

/// Inputs: boxes, scores, the most for a class, the threshold of overlaps, and perhaps that of scores.
void suppress(supple::Call call, bool is_centred) {
  const Tensor scores = call.input(1);
  const float* boxes = call.input(0).values<float>().data();
  const int64_t classes = scores.shape()[1];
  const int64_t count = scores.shape()[2];
  const int64_t most = call.input(2).values<int64_t>()[0];
  const float overlap = call.input(3).values<float>()[0];
  const auto floor = call.input(4) ? std::optional(call.input(4).values<float>()[0]) : std::nullopt;
  require<RunError>(0 <= overlap && overlap <= 1, "iou_threshold is {}, but must be from 0 to 1", overlap);

  std::vector<int64_t> selected;
  std::vector<std::pair<float, int64_t>> heap;  // With negated positions, so that the earlier wins a tie.
  std::vector<Box> kept;
  for (int64_t row = 0; row * count < scores.size(); ++row) {
    heap.clear();
    kept.clear();
    for (int64_t i = 0; const float score : scores.values<float>().subspan(row * count, count)) {
      if (floor ? score > *floor : !std::isnan(score)) heap.emplace_back(score, -i);
      ++i;
    }
    // Few candidates are usually needed, so they are not all sorted.
    for (std::ranges::make_heap(heap); !heap.empty() && std::ssize(kept) < most; heap.pop_back()) {
      std::ranges::pop_heap(heap);
      const int64_t index = -heap.back().second;
      const Box box(boxes + 4 * (row / classes * count + index), is_centred);
      if (std::ranges::any_of(kept, [&](const Box& other) { return box.overlaps(other, overlap); })) continue;
      kept.push_back(box);
      selected.insert(selected.end(), {row / classes, row % classes, index});
    }
  }
  const Tensor output = call.set_output(0, DataType::int64, {std::ssize(selected) / 3, 3});
  std::ranges::copy(selected, output.values<int64_t>().begin());
}

Expansion non_max_suppression_operator(Attributes& attributes) {
  return [is_centred = attributes.flag("center_point_box")](const Call& call) -> Values {
    Module& module = call.module;
    const Value scores = call[1];
    require_rank(scores, 3, "scores");
    require_type(scores, DataType::float32, "scores");
    require_type(call[0], DataType::float32, "boxes");
    const Value boxes = with_shape(call[0], {scores.size(0), scores.size(2), 4}, "boxes");
    const auto setting = [&](int index, DataType type, const char* name) {
      require_type(call[index], type, name);
      return call[index] && module.specialize(min(call[index].count(), 1)) != 0 ? as_scalar(call[index], name)
                                                                                : Value();
    };
    const Value most = setting(2, DataType::int64, "max_output_boxes_per_class");
    const Value overlap = setting(3, DataType::float32, "iou_threshold");
    const Values inputs{boxes, scores, most ? most : number(module, 0),
                        overlap ? overlap : scalar(module, DataType::float32, 0),
                        setting(4, DataType::float32, "score_threshold")};
    const Value triples = run_on_host(module, "NonMaxSuppression", inputs, {unbounded(DataType::int64, 2)},
                                      [=](supple::Call host) { suppress(host, is_centred); })[0];
    return {with_shape(triples, {triples.size(0), 3}, "selected_indices")};
  };
}

/// What one bin of a region takes from one axis of the image. A bin's pixels are all pairs of two axes' taps.
template <class T>
struct Taps {
  std::vector<std::pair<int64_t, T>> pixels;  ///< Each with its weight.
  bool has_zero = false;                      ///< Whether a sample lies outside the image.
  int64_t samples = 0;
};

/// RoiAlign's bins: evenly spaced samples, each between two pixels.
struct AlignedBins {
  float scale;
  bool is_half_pixel;
  int64_t samples;  ///< Or 0 for about one a pixel.

  static constexpr int64_t max_samples = 1 << 16;

  template <class T>
  void operator()(T from, T to, int64_t size, std::span<Taps<T>> bins) const {
    const T shift = is_half_pixel ? 0.5 : 0;
    const T start = from * scale - shift;
    const T length = to * scale - shift - start;
    const T pitch = (is_half_pixel ? length : std::max<T>(length, 1)) / static_cast<T>(bins.size());
    require<RunError>(std::abs(pitch) <= max_samples, "a region from {} to {} is too large", from, to);
    const int64_t count = samples > 0 ? samples : static_cast<int64_t>(std::ceil(pitch));
    for (int64_t bin = 0; Taps<T> & taps : bins) {
      for (; taps.samples < count; ++taps.samples) {
        const T place = start + static_cast<T>(bin) * pitch +
                        (static_cast<T>(taps.samples) + T{0.5}) * pitch / static_cast<T>(count);
        if (size == 0 || place < -1 || place > static_cast<T>(size)) {
          taps.has_zero = true;
          continue;
        }
        const T inside = std::clamp<T>(place, 0, static_cast<T>(size - 1));
        const int64_t before = std::min(static_cast<int64_t>(inside), size - 1);
        const T past = inside - static_cast<T>(before);
        taps.pixels.emplace_back(before, 1 - past);
        taps.pixels.emplace_back(std::min(before + 1, size - 1), past);
      }
      ++bin;
    }
  }
};

/// MaxRoiPool's bins: whole pixels, of a region whose corners are rounded.
struct RoundedBins {
  float scale;

  template <class T>
  void operator()(T from, T to, int64_t size, std::span<Taps<T>> bins) const {
    const T start = std::round(from * scale);
    const T pitch = std::max<T>(std::round(to * scale) - start + 1, 1) / static_cast<T>(bins.size());
    require<RunError>(std::isfinite(start + pitch), "a region from {} to {} is too large", from, to);
    const auto pixel = [&](T offset) {
      return std::min(static_cast<int64_t>(std::clamp<T>(start + offset, 0, static_cast<T>(size))), size);
    };
    for (T bin = 0; Taps<T> & taps : bins) {
      const int64_t end = pixel(std::ceil((bin + 1) * pitch));
      for (int64_t i = pixel(std::floor(bin++ * pitch)); i < end; ++i) taps.pixels.emplace_back(i, 1);
    }
  }
};

/// Fills one bin's channels with the mean of its samples, or with its greatest weighted pixel.
template <class T>
void pool_bin(const T* image, int64_t width, const Taps<T>& down, const Taps<T>& across, bool takes_max,
              std::span<T> bin) {
  const bool has_zero = down.has_zero || across.has_zero || down.pixels.empty() || across.pixels.empty();
  std::ranges::fill(bin, takes_max && !has_zero ? -std::numeric_limits<T>::infinity() : 0);
  const T share = takes_max ? 1 : 1 / static_cast<T>(std::max<int64_t>(down.samples * across.samples, 1));
  for (const auto& [row, row_weight] : down.pixels) {
    for (const auto& [column, column_weight] : across.pixels) {
      const T* pixel = image + (row * width + column) * std::ssize(bin);
      const T weight = row_weight * column_weight * share;
      if (takes_max) {
        for (T& y : bin) {
          const T term = weight * *pixel++;
          y = term > y || std::isnan(term) ? term : y;
        }
      } else {
        for (T& y : bin) y += weight * *pixel++;
      }
    }
  }
}

/// Inputs: images, regions `[count, 4]`, and the image of each. Channels come last, for the inner loop.
template <class T, class Bins>
void pool_regions(supple::Call call, const Bins& find_bins, bool takes_max) {
  const Tensor x = call.input(0);
  const Tensor y = call.output(0);
  if (y.size() == 0) return;
  const std::span<const T> regions = call.input(1).values<T>();
  const std::span<const int64_t> images = call.input(2).values<int64_t>();
  const int64_t height = x.shape()[1];
  const int64_t width = x.shape()[2];
  const int64_t channels = x.shape()[3];
  call.parallel(std::ssize(images), [&](int64_t index) {
    require<RunError>(0 <= images[index] && images[index] < x.shape()[0],
                      "region {} is in image {}, but the batch has {}", index, images[index], x.shape()[0]);
    std::vector<Taps<T>> rows(y.shape()[1]);
    std::vector<Taps<T>> columns(y.shape()[2]);
    find_bins(regions[4 * index + 1], regions[4 * index + 3], height, std::span(rows));
    find_bins(regions[4 * index], regions[4 * index + 2], width, std::span(columns));
    const T* image = x.values<T>().data() + images[index] * height * width * channels;
    T* bin = y.values<T>().data() + index * (y.size() / y.shape()[0]);
    for (const Taps<T>& down : rows) {
      for (const Taps<T>& across : columns)
        pool_bin(image, width, down, across, takes_max,
                 std::span(std::exchange(bin, bin + channels), channels));
    }
  });
}

template <class Bins>
Value pooled(Value x, Value regions, Value images, const Shape& bins, const Bins& find_bins, bool takes_max) {
  require_rank(x, 4, "X");
  require_type(regions, x.type(), "rois");
  const Value wide = move_axis(widen_floats(x), 1, 3);
  const auto run = wide.type() == DataType::float32 ? pool_regions<float, Bins> : pool_regions<double, Bins>;
  const Values y = run_on_host(x.module(), "PoolRegions", {wide, widen(regions), images},
                               {exact(wide.type(), join({{regions.size(0)}, bins, {x.size(1)}}))},
                               [=](supple::Call call) { run(call, find_bins, takes_max); });
  return cast(move_axis(y[0], 3, 1), x.type());
}

Shape checked_bins(const std::vector<int64_t>& bins) {
  constexpr int64_t most = 1 << 12;
  require<ModelError>(bins.size() == 2 && std::ranges::min(bins) > 0 && std::ranges::max(bins) <= most,
                      "the output's height and width are {}, but must be from 1 to {}",
                      supple::to_string(bins), most);
  return {bins.begin(), bins.end()};
}

Expansion roi_align_operator(Attributes& attributes) {
  const Shape bins =
      checked_bins({attributes.integer("output_height", 1), attributes.integer("output_width", 1)});
  const bool takes_max = attributes.choice("mode", {"avg", "max"}) == 1;
  const bool is_half_pixel =
      attributes.opset() >= 16 &&
      attributes.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const AlignedBins find_bins{attributes.real("spatial_scale", 1), is_half_pixel,
                              attributes.integer("sampling_ratio", 0)};
  constexpr int64_t most = 256;
  require<ModelError>(0 <= find_bins.samples && find_bins.samples <= most,
                      "sampling_ratio is {}, but must be from 0 to {}", find_bins.samples, most);
  return [=](const Call& call) -> Values {
    require_rank(call[2], 1, "batch_indices");
    require_type(call[2], DataType::int64, "batch_indices");
    const Value regions = with_shape(call[1], {call[2].size(0), 4}, "rois");
    return {pooled(call[0], regions, call[2], bins, find_bins, takes_max)};
  };
}

Expansion max_roi_pool_operator(Attributes& attributes) {
  const Shape bins = checked_bins(attributes.get<std::vector<int64_t>>("pooled_shape"));
  return [bins, find_bins = RoundedBins{attributes.real("spatial_scale", 1)}](const Call& call) -> Values {
    require_rank(call[1], 2, "rois");
    const Value regions = with_shape(call[1], {call[1].size(0), 5}, "rois");
    const Value images = cast(squeeze(slice(regions, 1, 0, 1), 1), DataType::int64);
    return {pooled(call[0], slice(regions, 1, 1, 4), images, bins, find_bins, true)};
  };
}

}  // namespace

void add_detection(Registry& ops) {
  ops.add("NonMaxSuppression", {.since = 10, .inputs = 2, .optional = 3, .on_host = true},
          non_max_suppression_operator);
  ops.add("RoiAlign", {.since = 10, .inputs = 3, .on_host = true}, roi_align_operator);
  ops.add("MaxRoiPool", {.inputs = 2, .on_host = true}, max_roi_pool_operator);
}

}  // namespace supple::ops

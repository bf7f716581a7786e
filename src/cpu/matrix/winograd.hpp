#pragma once

#include <memory>

#include "cpu/matrix/epilogue.hpp"
#include "cpu/matrix/panels.hpp"
#include "cpu/matrix/schedule.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/wide_input.hpp"
#include "cpu/matrix/windows.hpp"
#include "cpu/matrix/winograd_filter.hpp"

namespace supple::cpu {

/// A dense convolution of stride 1 with a half to a quarter of the multiplications: one product at each point
/// of the transform, whose rows are tiles of outputs. A task transforms its tiles, multiplies, and transforms
/// back without leaving its cache.
///
/// Along the last axis, a dilation interleaves as many tiles, which make one bundle. A filter of one axis
/// that is longer than a form's is cut into segments, whose transformed inputs lie side by side in a
/// product's depth.
class Winograd {
 public:
  struct Plan {
    Windows windows;
    math::Window down;
    math::Window across;
    int64_t tiles_down = 0;
    int64_t bundles_across = 0;
    Schedule schedule;        ///< Its rows are bundles.
    PerThread<float> points;  ///< A block of transformed inputs, then its sums for one panel.
    PerThread<RowTerms> terms;
    PerThread<float> zeros;
    LastBlock block_in_points;
    WideInput input;
    int64_t output_rows = 0;  ///< The most positions that a run of bundles reaches over.
    double cost = 0;          ///< As a share of the direct way's.
  };

  /// Null if no shape of this convolution would gain. The direct way is `direct_speed` times as fast as in
  /// float32.
  static std::unique_ptr<const Winograd> prepare(const math::Conv& conv, double direct_speed,
                                                 const Tiles& tiles, Device& device);

  Winograd(const math::Conv& conv, const WinogradForm& form, bool crosses, const Tiles& tiles,
           Device& device);

  /// Null if this shape would not gain.
  const Plan* bind(const math::Conv& conv, const Windows& windows, int threads,
                   runtime::Binder& binder) const;

  /// Returns false on meeting an infinity, a NaN or a value far above its neighbours, which the transforms
  /// would spread to outputs whose windows do not hold it. The output must then be computed directly.
  [[nodiscard]] bool run(const Plan& plan, math::Address input, const Output& output, Stream& stream) const;

  std::string describe() const;

 private:
  struct Place;

  Place locate(const Plan& plan, int64_t bundle) const;
  Range inputs_of(const Plan& plan, Range bundles) const;
  void transform_input(const Plan& plan, Range bundles, const float* input, float* zeros,
                       Rows<float> target) const;
  bool transform_output(const Plan& plan, Range bundles, Range columns, Rows<const float> sums,
                        Output output) const;

  const WinogradForm& form_;
  const Tiles& tiles_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t segments_;
  // Floats from one point to the next, and from one tile to the next. Each has a cache line to spare, lest
  // the rows all fall into one set of the cache.
  int64_t point_stride_;
  int64_t input_stride_;
  int64_t sum_stride_;
  WinogradFilter filter_;
};

}  // namespace supple::cpu

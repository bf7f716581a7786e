#pragma once

#include <memory>

#include "cpu/matrix/fourier_loops.hpp"
#include "cpu/matrix/schedule.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/signal.hpp"

namespace supple::cpu {

/// A convolution of one channel whose filters are the real and then the imaginary parts of a windowed Fourier
/// transform, which is how exports spell a spectrogram. It takes the two steps of fourier_loops.hpp.
class Fourier {
 public:
  struct Plan {
    Schedule schedule;
    PerThread<float> phases;
  };

  /// Null unless each weight is what those steps would make of it, to within its rounding.
  static std::unique_ptr<const Fourier> prepare(const math::Conv& conv, Device& device);

  Fourier(const math::ConstantView& view, const float* weights, double direction, Device& device);

  const Plan* bind(const math::Conv& conv, int threads, runtime::Binder& binder) const;

  /// Returns false on meeting an infinity or a NaN. The output must then be computed directly.
  [[nodiscard]] bool run(const Plan& plan, const math::Conv& conv, Rows<float> results, Stream& stream) const;

 private:
  const FourierLoops& loops_ = FourierLoops::chosen();
  ConstMemory memory_;
  FourierBlock constants_;  // The fields that are the same for every block.
};

}  // namespace supple::cpu

#include "cpu/matrix/fourier.hpp"

#include <algorithm>
#include <atomic>
#include <complex>
#include <numbers>

#include "cpu/matrix/arena.hpp"

namespace supple::cpu {
namespace {

constexpr int64_t fewest_taps = 128;

/// The complex weights of a bank of filters.
struct Bank {
  const math::ConstantView& view;
  const float* weights;

  int64_t bins() const { return view.sizes[0] / 2; }
  int64_t taps() const { return view.sizes[2]; }

  std::complex<double> at(int64_t bin, int64_t tap) const {
    const float* real = weights + bin * view.strides[0] + tap * view.strides[2];
    return {real[0], real[bins() * view.strides[0]]};
  }

  /// Whether each filter follows from one of the first `lanes`, turning in that direction.
  bool turns(int64_t lanes, double direction) const {
    const int64_t phases = taps() / lanes;
    for (int64_t bin = lanes; bin < bins(); ++bin) {
      for (int64_t tap = 0; tap < taps(); ++tap) {
        const std::complex<double> expected =
            at(bin % lanes, tap) * turn(bin / lanes * tap % phases, phases, direction);
        if (!(std::abs(at(bin, tap) - expected) <= 0x1p-21 * std::abs(expected))) return false;
      }
    }
    return true;
  }

  static std::complex<double> turn(int64_t phase, int64_t phases, double direction) {
    // A quarter turn is exact, so that a part which the filters leave zero stays so.
    const auto snapped = [](double x) { return std::abs(x) < 1e-12 ? 0 : x; };
    const std::complex<double> point = std::polar(
        1.0, direction * 2 * std::numbers::pi * static_cast<double>(phase) / static_cast<double>(phases));
    return {snapped(point.real()), snapped(point.imag())};
  }
};

}  // namespace

std::unique_ptr<const Fourier> Fourier::prepare(const math::Conv& conv, Device& device) {
  const math::ConstantView& view = conv.weights;
  // The float status has nothing to watch while all is finite.
  const bool is_bare =
      std::ranges::all_of(conv.epilogue.tape.instructions,
                          [](const math::Instruction& step) { return step.formula == math::Formula::Watch; });
  if (!filters_one_signal(conv) || conv.bias || !is_bare) return nullptr;
  const int64_t lanes = FourierLoops::chosen().lanes;
  const int64_t taps = view.sizes[2];
  const int64_t filters = view.sizes[0];
  if (taps < fewest_taps || taps % lanes != 0 || filters % 2 != 0 || filters < taps / 2 || filters > 2 * taps)
    return nullptr;
  const ConstMemory bytes = view.weight->bytes();
  const float* weights = reinterpret_cast<const float*>(bytes.get()) + view.offset;
  for (const double direction : {-1, 1}) {
    if (Bank{view, weights}.turns(lanes, direction))
      return std::make_unique<Fourier>(view, weights, direction, device);
  }
  return nullptr;
}

Fourier::Fourier(const math::ConstantView& view, const float* weights, double direction, Device& device) {
  const Bank bank{view, weights};
  const int64_t lanes = loops_.lanes;
  const int64_t phases = bank.taps() / lanes;
  const Memory memory =
      allocate_for_weights(device, 2 * (bank.taps() * lanes + phases) * int64_t{sizeof(float)});
  auto* const filters = reinterpret_cast<float*>(memory.get());
  float* const turns = filters + 2 * bank.taps() * lanes;
  float* filter = filters;
  for (int64_t phase = 0; phase < phases; ++phase) {
    for (int64_t tap = phase; tap < bank.taps(); tap += phases, filter += 2 * lanes) {
      for (int64_t bin = 0; bin < lanes; ++bin) {
        filter[bin] = static_cast<float>(bank.at(bin, tap).real());
        filter[lanes + bin] = static_cast<float>(bank.at(bin, tap).imag());
      }
    }
    const std::complex<float> turn(Bank::turn(phase, phases, direction));
    turns[2 * phase] = turn.real();
    turns[2 * phase + 1] = turn.imag();
  }
  memory_ = memory;
  constants_ = {bank.bins(), phases, filters, turns};
}

const Fourier::Plan* Fourier::bind(const math::Conv& conv, int threads, runtime::Binder& binder) const {
  const Schedule schedule({.rows = conv.batch * conv.windows[0].output,
                           .columns = conv.output_channels,
                           .depth = 4 * constants_.phases,
                           .panels = 1},
                          threads);
  const int64_t floats = constants_.phases * frames_together * 2 * loops_.lanes;
  return new (binder.table<Plan>(1)) Plan{schedule, {binder, schedule.threads(), floats}};
}

bool Fourier::run(const Plan& plan, const math::Conv& conv, Rows<float> results, Stream& stream) const {
  const math::Window& window = conv.windows[0];
  const auto* input = stream.resolve<const float>(conv.input);
  std::atomic<bool> finite = true;
  plan.schedule.run(stream.pool(), [&](const Schedule::Task& task) {
    FourierBlock block = constants_;
    block.scratch = plan.phases.of(stream, task.thread);
    for (int64_t first = task.rows.begin; first < task.rows.end; first += frames_together) {
      block.count = std::min<int64_t>(frames_together, task.rows.end - first);
      for (int frame = 0; frame < frames_together; ++frame)
        block.frames[frame] = input + start_of_frame(window, first + (frame < block.count ? frame : 0));
      block.results = results.from(first, 0);
      if (!loops_.transform(block)) finite = false;
    }
  });
  return finite;
}

}  // namespace supple::cpu

#include "cuda/matrix/windows.hpp"

#include "base/error.hpp"
#include "cuda/matrix/kernels.hpp"
#include "cuda/tape.hpp"

namespace supple::cuda {
namespace {

constexpr int64_t most_unrolled_taps = 7;

struct Pooler {
  using Parameters = math::Pool;

  Pooler(const Parameters& pool, Device& device)
      : kernel(fmt::format("pool<math::Pooling::{}, {}, {}", name_of(pool.pooling),
                           type_name(pool.input.type), type_name(pool.output.type)),
               "", "", pool.input.type, pool.channels, pool.windows, device) {}

  static const char* name_of(math::Pooling pooling) {
    constexpr const char* names[] = {"max", "average", "average_with_padding"};
    return names[static_cast<int>(pooling)];
  }

  void bind(const Parameters& pool, Steps& steps) const {
    kernel.launch({.input = pool.input}, Windows::of(pool.windows, pool.channels), pool.batch, pool.output,
                  pool.channels, steps);
  }

  static std::string describe(const Parameters& pool, runtime::Stream& /*stream*/) {
    return fmt::format("batch={} channels={} {}", pool.batch, pool.channels,
                       Windows::of(pool.windows, pool.channels).describe());
  }

  WindowKernel kernel;
};

}  // namespace

std::string Windows::describe() const {
  using math::Window;
  const auto text = [&](int64_t Window::*member) { return to_string(each(member)); };
  return fmt::format("input={} window={} strides={} dilations={} pads={}{}", text(&Window::input),
                     text(&Window::size), text(&Window::stride), text(&Window::dilation),
                     text(&Window::pad_before), text(&Window::pad_after));
}

void Windows::append_to(Steps& steps, int64_t channels) const {
  steps.append(Divisor(channels));
  const Sizes inputs = each(&math::Window::input);
  for (std::size_t axis = 0; const math::Window& window : axes) {
    steps.append(Slide{Divisor(window.output), Divisor(window.size), window.input, window.stride,
                       window.dilation, window.pad_before, window.pad_after,
                       product_of(std::span(inputs).subspan(++axis)) * input_channels});
  }
}

WindowKernel::WindowKernel(const std::string& call, const std::string& ending, std::string definitions,
                           DataType input, int64_t channels, math::Array<math::Window> axes, Device& device)
    : count_(is_known(channels) ? static_cast<int>(std::gcd(channels, chunk_size_of(input))) : 1) {
  const int64_t taps = axes.back().size;
  function_ =
      device.function({.header = "cuda/matrix/kernels/windows.cuh",
                       .call = fmt::format("{}, {}, {}, {}{}>", call, count_, axes.size,
                                           is_known(taps) && taps <= most_unrolled_taps ? taps : 0, ending),
                       .definitions = std::move(definitions)});
}

void WindowKernel::launch(WindowArguments arguments, const Windows& windows, int64_t batch,
                          math::Address output, int64_t channels, Steps& steps) const {
  arguments.packs = batch * windows.count(&math::Window::output) * (channels / count_);
  steps.launch(function_, steps.blocks_for_threads(arguments.packs), arguments);
  windows.append_to(steps, channels / count_);
  View{output, {channels, 1}}.append_to(steps);
}

void add_pool_kernel(runtime::KernelRegistry& registry, Device& device) {
  add_kernel<Pooler>(registry, device);
}

}  // namespace supple::cuda

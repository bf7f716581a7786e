#include <algorithm>
#include <array>
#include <variant>

#include "base/error.hpp"
#include "cuda/matrix/challenges.hpp"
#include "cuda/matrix/kernels.hpp"
#include "cuda/matrix/packing.hpp"
#include "cuda/matrix/product.hpp"

namespace supple::cuda {
namespace {

using math::Window;

/// With more channels in a group, a product pays although most of its tile is empty.
constexpr int64_t most_channelwise_inputs = 4;

int64_t in_group(int64_t channels, const math::Conv& conv) {
  return is_known(channels) ? channels / conv.groups : channels;
}
int64_t group_inputs(const math::Conv& conv) { return in_group(conv.input_channels, conv); }
int64_t group_outputs(const math::Conv& conv) { return in_group(conv.output_channels, conv); }
Windows windows_of(const math::Conv& conv) { return Windows::of(conv.windows, conv.input_channels); }

int64_t count_positions(const math::Conv& conv, int64_t Window::*side) {
  return product_of(std::array{conv.batch, windows_of(conv).count(side)});
}

/// The filter as `[outer, taps..., inner]`, where one of those is the outputs and the other a group's inputs.
class Filter {
 public:
  Filter(const math::Conv& conv, int outer_axis, Device& device) : order_(conv.windows.size + 2) {
    std::iota(order_.begin(), order_.end(), 1);
    order_.front() = outer_axis;
    order_.back() = 1 - outer_axis;
    if (conv.weights.weight != nullptr) {
      weights_.emplace(conv.weights, order_, padded(conv, conv.weights.sizes[order_.back()]), device);
    } else {
      padder_.emplace(conv.filter.address.type, std::ssize(order_), device);
    }
  }

  static DataType type_of(const math::Conv& conv) {
    return conv.weights.weight != nullptr ? conv.weights.type : conv.filter.address.type;
  }

  /// The inner axis fills whole chunks, of the input's type too.
  static int64_t padded(const math::Conv& conv, int64_t size) {
    return round_up(size, std::max(chunk_size_of(conv.input.type), chunk_size_of(type_of(conv))));
  }

  const std::optional<PackedWeights>& weights() const { return weights_; }

  /// Adds a step if it is not constant.
  math::Address find(const math::Conv& conv, Steps& steps) const {
    if (weights_) return weights_->address();
    Sizes sizes = windows_of(conv).each(&Window::size);
    sizes.insert(sizes.begin(), {conv.output_channels, group_inputs(conv)});
    return padder_.value().copy({conv.filter.address, permuted(conv.filter.strides, order_)},
                                permuted(sizes, order_), padded(conv, sizes[order_.back()]), steps);
  }

 private:
  std::vector<int> order_;
  std::optional<PackedWeights> weights_;
  std::optional<Padder> padder_;
};

class Channelwise {
 public:
  Channelwise(const math::Conv& conv, Device& device)
      : filter_(conv, 1, device),
        tape_(conv.epilogue.tape, device),
        kernel_(fmt::format("channelwise<Tape, {}, {}", type_name(conv.input.type),
                            type_name(Filter::type_of(conv))),
                fmt::format(", {}", group_inputs(conv) == 1 && group_outputs(conv) == 1), tape_.definition,
                conv.input.type, conv.output_channels, conv.windows, device) {}

  static bool suits(const math::Conv& conv) {
    return conv.groups > 1 && is_known(conv.input_channels) && group_inputs(conv) <= most_channelwise_inputs;
  }

  void bind(const math::Conv& conv, Steps& steps) const {
    kernel_.launch({.input = conv.input,
                    .filter = filter_.find(conv, steps),
                    .bias = conv.bias,
                    .filter_pitch = Filter::padded(conv, conv.output_channels),
                    .group_inputs = group_inputs(conv),
                    .group_outputs = Divisor(group_outputs(conv)),
                    .origins = tape_.origins()},
                   windows_of(conv), conv.batch, conv.output, conv.output_channels, steps);
    for (const math::Operand& operand : operands_of(conv.epilogue, tape_)) append_operand(steps, operand);
  }

 private:
  Filter filter_;
  TapeCode tape_;
  WindowKernel kernel_;
};

/// A product for each group, whose left side is gathered from the input as it is loaded.
class Implicit {
 public:
  Implicit(const math::Conv& conv, Device& device)
      : is_pointwise_(std::ranges::all_of(conv.windows, takes_each_position)),
        filter_(conv, 0, device),
        product_(kind_of(conv), conv.epilogue.tape, device) {
    if (!is_pointwise_ && (!is_known(conv.input_channels) || tap_depth(conv) != group_inputs(conv)))
      padder_.emplace(conv.input.type, 3, device);
  }

  void bind(const math::Conv& conv, Steps& steps) const {
    for (const Window& window : conv.windows) {
      require<RunError>(is_pointwise_ || window.pad_before + window.input + window.pad_after <= INT32_MAX,
                        "on a GPU, a convolution takes fewer than 2^31 positions along each axis");
    }
    Factors factors = factors_of(conv, filter_.find(conv, steps));
    if (padder_ && factors.tap_depth != group_inputs(conv)) {
      const View input{conv.input, {conv.input_channels, group_inputs(conv), 1}};
      const Sizes sizes{count_positions(conv, &Window::input), conv.groups, group_inputs(conv)};
      factors.a = {padder_->copy(input, sizes, factors.tap_depth, steps), {factors.tap_depth, 0, 1}};
      factors.windows.input_channels = conv.groups * factors.tap_depth;
    }
    product_.launch(factors, steps);
  }

  std::optional<Challenge> challenge(const math::Conv& conv, Device& device) const {
    const std::optional<PackedWeights>& weights = filter_.weights();
    if (!weights || padder_) return std::nullopt;
    return challenge_for(factors_of(conv, weights->address()), conv.epilogue.tape, device);
  }

 private:
  static bool takes_each_position(const Window& window) {
    return window.size == 1 && window.stride == 1 && window.pad_before == 0 && window.pad_after == 0;
  }

  static int64_t tap_depth(const math::Conv& conv) { return Filter::padded(conv, group_inputs(conv)); }

  int64_t depth_of(const math::Conv& conv) const {
    if (is_pointwise_ || !is_known(conv.input_channels)) return group_inputs(conv);
    return product_of(std::array{windows_of(conv).count(&Window::size), tap_depth(conv)});
  }

  static int64_t filter_pitch(const math::Conv& conv) {
    return windows_of(conv).count(&Window::size) * tap_depth(conv);
  }

  Product::Kind kind_of(const math::Conv& conv) const {
    Product::Kind kind{
        .types = {conv.input.type, Filter::type_of(conv), DataType::float32},
        .sizes = {conv.groups, count_positions(conv, &Window::output), depth_of(conv), {group_outputs(conv)}},
        .right = conv.weights.weight != nullptr ? Right::weights : Right::by_columns,
        .batch_axes = 1,
        .window_axes = is_pointwise_ ? 0 : conv.windows.size,
        .left_pitch = is_pointwise_ ? conv.input_channels : math::unknown};
    if (const auto& weights = filter_.weights(); weights && conv.groups == 1 && is_known(kind.sizes.depth))
      kind.weights = {{weights->address(), {1, filter_pitch(conv)}}};
    return kind;
  }

  Factors factors_of(const math::Conv& conv, math::Address filter) const {
    const int64_t columns = group_outputs(conv);
    const int64_t pitch = filter_pitch(conv);
    Factors factors{.batch = {conv.groups},
                    .rows = count_positions(conv, &Window::output),
                    .depth = depth_of(conv),
                    .a = {conv.input, {group_inputs(conv), conv.input_channels, 1}},
                    .parts = {{columns, {filter, {columns * pitch, 1, pitch}}}},
                    .bias = {conv.bias, {columns, 0, 1}},
                    .tensors = {{conv.output, {columns, conv.output_channels, 1}}},
                    .windows = is_pointwise_ ? Windows{} : windows_of(conv),
                    .tap_depth = tap_depth(conv)};
    for (const auto& [address, strides] : operands_of(conv.epilogue, product_.tape()))
      factors.tensors.push_back({address, {columns * strides[1], strides[0], strides[1]}});
    return factors;
  }

  bool is_pointwise_;
  Filter filter_;
  Product product_;
  std::optional<Padder> padder_;
};

class Conv {
 public:
  using Parameters = math::Conv;

  Conv(const Parameters& conv, Device& device)
      : device_(device),
        method_(Channelwise::suits(conv) ? Method(Channelwise(conv, device))
                                         : Method(Implicit(conv, device))) {}

  void bind(const Parameters& conv, Steps& steps) const {
    std::visit([&](const auto& method) { method.bind(conv, steps); }, method_);
  }

  std::optional<Challenge> challenge(const Parameters& conv) const {
    const auto* implicit = std::get_if<Implicit>(&method_);
    return implicit != nullptr ? implicit->challenge(conv, device_) : std::nullopt;
  }

  static std::string describe(const Parameters& conv, runtime::Stream& /*stream*/) {
    return fmt::format("batch={} inputs={} outputs={} groups={} {} constant={} bias={}", conv.batch,
                       conv.input_channels, conv.output_channels, conv.groups, windows_of(conv).describe(),
                       conv.weights.weight != nullptr, bool{conv.bias});
  }

 private:
  using Method = std::variant<Channelwise, Implicit>;

  Device& device_;
  Method method_;
};

}  // namespace

void add_conv_kernel(runtime::KernelRegistry& registry, Device& device) {
  add_kernel<Conv>(registry, device);
}

}  // namespace supple::cuda

#include "cuda/matrix/challenges.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.hpp"
#include "cuda/matrix/libraries/request.hpp"
#include "math/elements.hpp"

namespace supple::cuda {
namespace {

using math::Formula;

/// Less takes about as long as a launch, which only Supple's own kernels overlap with the one before.
constexpr int64_t least_products = 1 << 26;

/// If the tape only adds each of its operands and then applies an activation. It may round to `type` between
/// its steps, as a 16-bit model's does, which a library then leaves out.
std::optional<Activation> activation_of(const math::Tape& tape, DataType type) {
  Activation activation = Activation::none;
  int64_t result = 0;
  std::set<int64_t> terms;  // Yet to be added.
  for (int64_t input = 1; input < tape.inputs.size; ++input) terms.insert(input);
  for (int64_t value = tape.inputs.size; const math::Instruction& instruction : tape.instructions) {
    const Formula formula = instruction.formula;
    const int64_t x = instruction.operands[0];
    const int64_t y = instruction.operands[1];
    const bool converts =
        formula == Formula::Cast && (instruction.type == type || instruction.type == DataType::float32);
    if (converts && terms.erase(x) != 0) {
      terms.insert(value++);
      continue;
    }
    const bool takes_sum = x == result && terms.empty() && activation == Activation::none;
    if (formula == Formula::Add) {
      if ((x != result && y != result) || terms.erase(x == result ? y : x) == 0) return std::nullopt;
    } else if (formula == Formula::Relu && takes_sum) {
      activation = Activation::relu;
    } else if (formula == Formula::GeluTanh && takes_sum && is_half(type)) {
      activation = Activation::gelu_tanh;  // The library's tanh is not promised to have float32's accuracy.
    } else if (!converts || x != result) {
      return std::nullopt;
    }
    result = value++;
  }
  return terms.empty() ? std::optional(activation) : std::nullopt;
}

/// Takes a constant row among the terms as the bias, if there is none.
void find_bias(Factors& factors) {
  const auto row = std::find_if(factors.tensors.begin() + 1, factors.tensors.end(), [](const View& term) {
    return term.address.base == weights_base && term.strides.end()[-2] == 0 && term.strides.back() == 1;
  });
  if (factors.bias.address || row == factors.tensors.end()) return;
  factors.bias = *row;
  factors.tensors.erase(row);
}

std::vector<const View*> views_of(const Factors& factors) {
  std::vector<const View*> views{&factors.a};
  for (const Factors::Part& part : factors.parts) views.push_back(&part.b);
  for (const View& tensor : factors.tensors) views.push_back(&tensor);
  return views;
}

int64_t columns_of(const Factors& factors) { return factors.sizes().column_tiles(1); }

bool has_plain_operands(const Request& request) {
  const Factors& factors = request.factors;
  const auto is_plain = [&](const View* view) {
    return view->address.type == request.type() && std::ranges::min(view->strides) >= 0;
  };
  return (request.type() == DataType::float32 || is_half(request.type())) && factors.batch.size() == 1 &&
         factors.batch[0] <= INT32_MAX && factors.a.address.base == workspace_base &&
         std::ranges::all_of(views_of(factors), is_plain);
}

bool has_plain_epilogue(const Request& request) {
  const Factors& factors = request.factors;
  const bool is_product = factors.windows.axes.empty();
  const auto lies_as = [&](const View& view, const Sizes& strides) {
    const int first = factors.batch[0] == 1 ? 1 : 0;
    return std::equal(strides.begin() + first, strides.end(), view.strides.begin() + first);
  };
  // cuBLASLt has one bias for the whole batch, and cuDNN one for all groups.
  const math::Address bias = factors.bias.address;
  const bool has_plain_bias = bias.base == weights_base &&
                              (bias.type == request.type() || bias.type == DataType::float32) &&
                              lies_as(factors.bias, {is_product ? 0 : columns_of(factors), 0, 1});
  return (!bias || has_plain_bias) && factors.tensors.size() <= 2 &&
         lies_as(factors.tensors.back(), request.output().strides) &&
         (is_product || request.activation != Activation::gelu_tanh);
}

bool is_large(const Factors& factors) {
  const int64_t results = product_of(factors.batch) * factors.rows * columns_of(factors);
  return static_cast<double>(results) * static_cast<double>(factors.depth) >= least_products;
}

std::string key_of(const Request& request) {
  constexpr const char* activations[] = {"", " relu", " gelu"};
  const Factors& factors = request.factors;
  std::string key =
      fmt::format("{} {} of {} by {} by {} by {}{}{}{}", request.type(),
                  factors.windows.axes.empty() ? "product" : "convolution " + factors.windows.describe(),
                  factors.batch[0], factors.rows, factors.depth, to_string(factors.sizes().parts),
                  factors.bias.address ? " bias" : "", request.has_residual() ? " residual" : "",
                  activations[static_cast<int>(request.activation)]);
  for (const View* view : views_of(factors))
    key += fmt::format(" {}@{}", to_string(view->strides), alignment_of(view->address));
  return key;
}

template <class T>
ConstMemory store_as(const std::vector<float>& values, Device& device) {
  std::vector<T> narrow(values.size());
  std::ranges::transform(values, narrow.begin(), math::convert<T, float>);
  require<DeviceError>(std::ranges::equal(values, narrow, {}, {}, math::convert<float, T>),
                       "the library would round its bias");
  return device.store(narrow.data(), std::ssize(narrow) * int64_t{sizeof(T)});
}

/// The libraries take a bias of the output's type. Gives the memory that the request's then lies in.
ConstMemory narrow_bias(Request& request, Device& device) {
  View& bias = request.factors.bias;
  if (!bias.address || bias.address.type == request.type()) return nullptr;
  std::vector<float> values((request.factors.batch[0] - 1) * bias.strides[0] + columns_of(request.factors));
  device.hardware().read(values.data(), static_cast<const std::byte*>(pointer_to(bias.address, nullptr)),
                         std::ssize(values) * int64_t{sizeof(float)});
  ConstMemory memory = request.type() == DataType::float16 ? store_as<Float16>(values, device)
                                                           : store_as<BFloat16>(values, device);
  bias.address = address_of(memory, request.type());
  return memory;
}

/// Up to the end of the request's last tensor there.
int64_t workspace_bytes(const Factors& factors) {
  int64_t bytes = 0;
  const auto cover = [&](const View& view, int64_t rows, int64_t columns) {
    const int64_t last = (factors.batch[0] - 1) * view.strides[0] + (rows - 1) * view.strides[1] +
                         (columns - 1) * view.strides[2];
    if (view.address.base == workspace_base) bytes = std::max(bytes, view.address.element(last + 1).offset);
  };
  const Windows& windows = factors.windows;
  cover(factors.a, factors.rows / windows.count(&math::Window::output) * windows.count(&math::Window::input),
        windows.axes.empty() ? factors.depth : factors.tap_depth);
  for (const Factors::Part& part : factors.parts) cover(part.b, factors.depth, part.columns);
  for (const View& tensor : factors.tensors) cover(tensor, factors.rows, columns_of(factors));
  return bytes;
}

/// Neither library promises that its Relu does. All ones are NaN in each float type.
void require_to_keep_nan(const Rival& rival, const Request& request, Device& device) {
  const int64_t bytes = workspace_bytes(request.factors);
  const Memory workspace = device.allocate(bytes);
  const Memory scratch = device.allocate(Rival::scratch_bytes);
  std::byte* const output = workspace.get() + request.output().address.offset;
  const StreamHandle stream = create_stream(device.hardware().context);
  const std::unique_ptr<CUstream_st, decltype(&cuStreamSynchronize)> before_freeing(stream.get(),
                                                                                    cuStreamSynchronize);
  check(cuMemsetD8Async(device_pointer(workspace.get()), 0xFF, bytes, stream.get()), "filling memory");
  check(cuMemsetD8Async(device_pointer(output), 0, size_of(request.type()), stream.get()), "clearing memory");
  rival.launch(stream.get(), workspace.get(), scratch.get());
  check(cuStreamSynchronize(stream.get()), "trying a library");
  const auto is_nan = [&]<class T>(T first) {
    device.hardware().read(&first, output, sizeof first);
    return std::isnan(math::convert<float>(first));
  };
  require<DeviceError>(request.type() == DataType::float32   ? is_nan(float{})
                       : request.type() == DataType::float16 ? is_nan(Float16{})
                                                             : is_nan(BFloat16{}),
                       "the library loses NaN");
}

std::shared_ptr<const Rival> make_rival(Request request, Device& device) {
  // It lies beside this library, whose run path says so, and is never unloaded.
  void* module =
      dlopen(request.factors.windows.axes.empty() ? "libsupple_cublas.so" : "libsupple_cudnn.so", RTLD_LAZY);
  const void* make = module != nullptr ? dlsym(module, "supple_make_rival") : nullptr;
  if (make == nullptr) fail<DeviceError>("{}", dlerror());  // NOLINT(concurrency-mt-unsafe)

  const auto owner = std::make_shared<std::pair<ConstMemory, std::shared_ptr<const Rival>>>();
  owner->first = narrow_bias(request, device);
  owner->second = (*static_cast<const MakeRival*>(make))(request);
  if (request.activation == Activation::relu) require_to_keep_nan(*owner->second, request, device);
  return {owner, owner->second.get()};
}

}  // namespace

std::optional<Challenge> challenge_for(Factors factors, const math::Tape& epilogue, Device& device) {
  const std::optional<Activation> activation = activation_of(epilogue, factors.tensors.front().address.type);
  if (!activation || !is_large(factors)) return std::nullopt;
  find_bias(factors);
  const Request request{std::move(factors), *activation};
  if (!has_plain_operands(request) || !has_plain_epilogue(request)) return std::nullopt;
  return Challenge{key_of(request), [request, &device] { return make_rival(request, device); }};
}

}  // namespace supple::cuda

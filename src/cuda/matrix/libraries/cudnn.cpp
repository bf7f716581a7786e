// Convolutions through cuDNN's graph interface.

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.hpp"
#include "cuda/matrix/libraries/request.hpp"

namespace supple::cuda {
namespace {

using math::Window;

/// Its heuristics rank the engines, but some of the first may yet refuse, after a compilation.
constexpr int64_t most_engines = 32;

void check(cudnnStatus_t status, const char* doing) {
  require<DeviceError>(status == CUDNN_STATUS_SUCCESS, "cuDNN failed in {}: {}", doing,
                       cudnnGetErrorString(status));
}

constexpr cudnnBackendAttributeType_t tag_of(int64_t /*value*/) { return CUDNN_TYPE_INT64; }
constexpr cudnnBackendAttributeType_t tag_of(float /*value*/) { return CUDNN_TYPE_FLOAT; }

constexpr cudnnBackendAttributeType_t tag_of(bool /*value*/) { return CUDNN_TYPE_BOOLEAN; }
constexpr cudnnBackendAttributeType_t tag_of(cudnnHandle_t /*value*/) { return CUDNN_TYPE_HANDLE; }
constexpr cudnnBackendAttributeType_t tag_of(cudnnDataType_t /*value*/) { return CUDNN_TYPE_DATA_TYPE; }
constexpr cudnnBackendAttributeType_t tag_of(cudnnConvolutionMode_t /*value*/) {
  return CUDNN_TYPE_CONVOLUTION_MODE;
}
constexpr cudnnBackendAttributeType_t tag_of(cudnnPointwiseMode_t /*value*/) {
  return CUDNN_TYPE_POINTWISE_MODE;
}

constexpr cudnnBackendAttributeType_t tag_of(cudnnBackendHeurMode_t /*value*/) {
  return CUDNN_TYPE_HEUR_MODE;
}

/// Copies share it, and it keeps alive those that it names.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t raw = nullptr;
    check(cudnnBackendCreateDescriptor(type, &raw), "making a descriptor");
    raw_.reset(raw, cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t raw() const { return raw_.get(); }

  Descriptor& set(Name name, cudnnBackendAttributeType_t type, int64_t count, const auto* values) {
    check(cudnnBackendSetAttribute(raw(), name, type, count, static_cast<const void*>(values)),
          "setting an attribute");
    return *this;
  }
  Descriptor& set(Name name, auto value) { return set(name, tag_of(value), 1, &value); }
  Descriptor& list(Name name, const Sizes& values) {
    return set(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
  }
  Descriptor& link(Name name, const std::vector<Descriptor>& others) {
    named_.insert(named_.end(), others.begin(), others.end());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(others), raws_of(others).data());
  }

  bool try_to_finish() const { return cudnnBackendFinalize(raw()) == CUDNN_STATUS_SUCCESS; }
  Descriptor finished(const char* doing) const {
    check(cudnnBackendFinalize(raw()), doing);
    return *this;
  }

  /// Gives how many there were.
  int64_t get(Name name, cudnnBackendAttributeType_t type, int64_t most, auto* values) const {
    int64_t count = 0;
    check(cudnnBackendGetAttribute(raw(), name, type, most, &count, static_cast<void*>(values)),
          "reading an attribute");
    return std::min(count, most);
  }

  std::vector<Descriptor> get(Name name, cudnnBackendDescriptorType_t type, int64_t most) const {
    std::vector<Descriptor> results;
    while (std::ssize(results) < most) results.emplace_back(type);
    const int64_t count = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, raws_of(results).data());
    results.erase(results.begin() + count, results.end());
    return results;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> raws_of(const std::vector<Descriptor>& descriptors) {
    std::vector<cudnnBackendDescriptor_t> raws(descriptors.size());
    std::ranges::transform(descriptors, raws.begin(), &Descriptor::raw);
    return raws;
  }

  std::vector<Descriptor> named_;
  std::shared_ptr<void> raw_;
};

/// The operations of a request, and the tensors that they need from memory.
class Operations {
 public:
  explicit Operations(const Request& request) : windows_(request.factors.windows.axes) {
    // It takes no fewer than two axes.
    if (windows_.size() == 1) windows_.insert(windows_.begin(), Window{1, 1, 1, 1, 1, 0, 0});
    const Factors& factors = request.factors;
    const int64_t channels = factors.batch[0] * factors.parts[0].columns;
    const int64_t batch = factors.rows / product_of(each(&Window::output));
    const Sizes sizes = shape(batch, channels, each(&Window::output));
    int left = (request.has_residual() ? 1 : 0) + (factors.bias.address ? 1 : 0) +
               (request.activation == Activation::relu ? 1 : 0);
    const auto next_result = [&] {
      return tensor(sizes, left-- == 0 ? request.output().address : math::Address{});
    };

    Descriptor result = next_result();
    convolve(tensor(shape(batch, factors.windows.input_channels, each(&Window::input)), factors.a.address),
             tensor(shape(channels, factors.tap_depth, each(&Window::size)), factors.parts[0].b.address),
             result);
    const auto apply = [&](cudnnPointwiseMode_t mode, const std::vector<Descriptor>& operand) {
      const Descriptor input = std::exchange(result, next_result());
      pointwise(mode, input, operand, result);
    };
    // In the order of its precompiled kernels.
    if (request.has_residual()) apply(CUDNN_POINTWISE_ADD, {tensor(sizes, factors.tensors[1].address)});
    if (factors.bias.address)
      apply(CUDNN_POINTWISE_ADD,
            {tensor(shape(1, channels, Sizes(windows_.size(), 1)), factors.bias.address)});
    if (request.activation == Activation::relu) apply(CUDNN_POINTWISE_RELU_FWD, {});
  }

  std::vector<Descriptor> list;
  Sizes ids;
  std::vector<math::Address> addresses;

 private:
  Sizes each(int64_t Window::*member) const { return Windows{windows_}.each(member); }

  static Sizes shape(int64_t outer, int64_t channels, Sizes spatial) {
    spatial.insert(spatial.begin(), {outer, channels});
    return spatial;
  }

  /// Dense and channels-last. With no address, it is a float32 one between two operations.
  Descriptor tensor(const Sizes& sizes, math::Address address) {
    Sizes strides(sizes.size(), 1);
    strides[0] = sizes[1];
    for (std::size_t axis = sizes.size() - 1; axis > 1; --axis)
      strides[axis] = std::exchange(strides[0], strides[0] * sizes[axis]);
    const int64_t id = ++tensors_;
    if (address) {
      ids.push_back(id);
      addresses.push_back(address);
    }
    const cudnnDataType_t type = address.type == DataType::float32   ? CUDNN_DATA_FLOAT
                                 : address.type == DataType::float16 ? CUDNN_DATA_HALF
                                                                     : CUDNN_DATA_BFLOAT16;
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type)
        .list(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
        .list(CUDNN_ATTR_TENSOR_STRIDES, strides)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, std::min<int64_t>(alignment_of(address), chunk_bytes))
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, !address)
        .finished("describing a tensor");
  }

  void convolve(const Descriptor& input, const Descriptor& filter, const Descriptor& output) {
    const Descriptor geometry = Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                                    .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                    .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
                                    .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(windows_))
                                    .list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, each(&Window::pad_before))
                                    .list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, each(&Window::pad_after))
                                    .list(CUDNN_ATTR_CONVOLUTION_DILATIONS, each(&Window::dilation))
                                    .list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, each(&Window::stride))
                                    .finished("describing a window");
    list.push_back(Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
                       .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {input})
                       .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {filter})
                       .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {output})
                       .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {geometry})
                       .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F)
                       .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F)
                       .finished("describing a convolution"));
  }

  /// There is one `operand` or none.
  void pointwise(cudnnPointwiseMode_t mode, const Descriptor& input, const std::vector<Descriptor>& operand,
                 const Descriptor& output) {
    Descriptor formula(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    formula.set(CUDNN_ATTR_POINTWISE_MODE, mode).set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
    if (const cudnnNanPropagation_t keeps = CUDNN_PROPAGATE_NAN; mode == CUDNN_POINTWISE_RELU_FWD)
      formula.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, 1, &keeps);
    Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {formula.finished("describing a formula")})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {input})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {output});
    if (!operand.empty()) operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, operand);
    list.push_back(operation.finished("describing an epilogue"));
  }

  std::vector<Window> windows_;
  int64_t tensors_ = 0;
};

/// Whether an engine gives the same results each time, by plain sums in float32.
bool is_faithful(const Descriptor& configuration, DataType type) {
  const Descriptor engine =
      configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  const int64_t count =
      engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), notes.data());
  return std::ranges::all_of(std::span(notes).first(count), [&](cudnnBackendNumericalNote_t note) {
    // The tensor cores take float32 as TF32.
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && is_half(type));
  });
}

Descriptor plan_for(const Operations& operations, DataType type, cudnnHandle_t handle) {
  const Descriptor graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                               .link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations.list)
                               .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle)
                               .finished("describing a graph");
  const Descriptor heuristics = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                    .link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
                                    .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_HEUR_MODE_A)
                                    .finished("ranking its engines");
  for (const Descriptor& configuration :
       heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most_engines)) {
    if (!is_faithful(configuration, type)) continue;
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration})
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle);
    if (!plan.try_to_finish()) continue;
    int64_t bytes = 0;
    plan.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
    if (bytes <= Rival::scratch_bytes) return plan;
  }
  fail<DeviceError>("cuDNN has no engine for it");
}

/// A handle serves one thread at a time.
std::mutex& handle_mutex() {
  static std::mutex mutex;
  return mutex;
}

class Cudnn final : public Rival {
 public:
  explicit Cudnn(const Request& request)
      : operations_(request),
        handle_(shared_handle<cudnnHandle_t>([](auto* handle) { check(cudnnCreate(handle), "starting"); })),
        plan_([&] {
          const std::lock_guard lock(handle_mutex());
          return plan_for(operations_, request.type(), handle_);
        }()) {}

  void launch(CUstream stream, std::byte* workspace, std::byte* scratch) const override {
    std::vector<void*> pointers;
    for (const math::Address address : operations_.addresses)
      pointers.push_back(pointer_to(address, workspace));
    const Descriptor tensors = Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                                   .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                                        std::ssize(pointers), pointers.data())
                                   .list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, operations_.ids)
                                   .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &scratch)
                                   .finished("placing its tensors");
    const std::lock_guard lock(handle_mutex());
    check(cudnnSetStream(handle_, stream), "taking a stream");
    check(cudnnBackendExecute(handle_, plan_.raw(), tensors.raw()), "a convolution");
  }

 private:
  Operations operations_;
  cudnnHandle_t handle_;
  Descriptor plan_;
};

}  // namespace
}  // namespace supple::cuda

extern "C" __attribute__((visibility("default"))) const supple::cuda::MakeRival supple_make_rival =
    supple::cuda::make_rival<supple::cuda::Cudnn>;

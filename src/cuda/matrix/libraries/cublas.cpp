// Products through cuBLASLt. Its matrices lie by columns, so it is asked for the transpose: b' * a'.

#include <cublasLt.h>

#include "base/error.hpp"
#include "cuda/matrix/libraries/request.hpp"

namespace supple::cuda {
namespace {

void check(cublasStatus_t status, const char* doing) {
  require<DeviceError>(status == CUBLAS_STATUS_SUCCESS, "cuBLASLt failed in {}: {}", doing,
                       cublasLtGetStatusString(status));
}

/// One of its descriptors, with the functions that manage that kind.
template <class Raw, auto create, auto set_attribute, auto destroy>
class Descriptor {
 public:
  explicit Descriptor(auto... arguments) {
    Raw raw = nullptr;
    check(create(&raw, arguments...), "making a descriptor");
    raw_.reset(raw);
  }

  Raw get() const { return raw_.get(); }

  template <class T>
  void set(auto attribute, std::type_identity_t<T> value) {
    check(set_attribute(get(), attribute, static_cast<const void*>(&value), sizeof value),
          "setting an attribute");
  }

 private:
  std::unique_ptr<std::remove_pointer_t<Raw>, decltype(destroy)> raw_{nullptr, destroy};
};

using Layout = Descriptor<cublasLtMatrixLayout_t, cublasLtMatrixLayoutCreate,
                          cublasLtMatrixLayoutSetAttribute, cublasLtMatrixLayoutDestroy>;
using Operation = Descriptor<cublasLtMatmulDesc_t, cublasLtMatmulDescCreate, cublasLtMatmulDescSetAttribute,
                             cublasLtMatmulDescDestroy>;
using Preference = Descriptor<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceCreate,
                              cublasLtMatmulPreferenceSetAttribute, cublasLtMatmulPreferenceDestroy>;

bool lies_by_columns(const View& view) { return view.strides[1] == 1 && view.strides[2] != 1; }

/// Of the transpose, unless the view `lies_by_columns`.
Layout layout_of(const View& view, int64_t matrices, int64_t rows, int64_t columns) {
  const DataType type = view.address.type;
  const bool by_columns = lies_by_columns(view);
  require<DeviceError>(by_columns || view.strides[2] == 1, "cuBLASLt needs a stride of 1");
  Layout layout(type == DataType::float32   ? CUDA_R_32F
                : type == DataType::float16 ? CUDA_R_16F
                                            : CUDA_R_16BF,
                by_columns ? rows : columns, by_columns ? columns : rows, view.strides[by_columns ? 2 : 1]);
  layout.set<std::int32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(matrices));
  layout.set<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, view.strides[0]);
  return layout;
}

std::uint32_t epilogue_of(const Request& request) {
  const bool has_bias = bool{request.factors.bias.address};
  switch (request.activation) {
    case Activation::relu: return has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Activation::gelu_tanh: return has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    default: return has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

/// One part of the right side.
class Call {
 public:
  Call(const Request& request, const Factors::Part& part, int64_t column)
      : Call(request, request.factors, part, column) {}

  void launch(CUstream stream, std::byte* workspace, std::byte* scratch) const {
    const float one = 1;
    check(
        cublasLtMatmul(handle_, operation_.get(), &one, pointer_to(b_, workspace), b_layout_.get(),
                       pointer_to(a_, workspace), a_layout_.get(), &residual_factor_,
                       pointer_to(residual_, workspace), output_layout_.get(), pointer_to(output_, workspace),
                       output_layout_.get(), &algorithm_, scratch, Rival::scratch_bytes, stream),
        "a product");
  }

 private:
  Call(const Request& request, const Factors& factors, const Factors::Part& part, int64_t column)
      : a_(factors.a.address),
        b_(part.b.address),
        residual_(factors.tensors.back().address.element(column)),
        output_(request.output().address.element(column)),
        residual_factor_(request.has_residual() ? 1 : 0),
        a_layout_(layout_of(factors.a, factors.batch[0], factors.rows, factors.depth)),
        b_layout_(layout_of(part.b, factors.batch[0], factors.depth, part.columns)),
        output_layout_(layout_of(request.output(), factors.batch[0], factors.rows, part.columns)) {
    operation_.set<std::int32_t>(CUBLASLT_MATMUL_DESC_TRANSA,
                                 lies_by_columns(part.b) ? CUBLAS_OP_T : CUBLAS_OP_N);
    operation_.set<std::uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(request));
    if (const math::Address bias = factors.bias.address)
      operation_.set<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                  pointer_to(bias.element(column), nullptr));
    Preference preference;
    preference.set<std::uint64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, Rival::scratch_bytes);
    // The other schemes round partial sums to the output's type.
    preference.set<std::uint32_t>(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    preference.set<std::uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(b_));
    preference.set<std::uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(a_));
    preference.set<std::uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(residual_));
    preference.set<std::uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(output_));

    handle_ =
        shared_handle<cublasLtHandle_t>([](auto* handle) { check(cublasLtCreate(handle), "starting"); });
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), b_layout_.get(), a_layout_.get(),
                                         output_layout_.get(), output_layout_.get(), preference.get(), 1,
                                         &best, &found),
          "choosing an algorithm");
    require<DeviceError>(found > 0, "cuBLASLt has no algorithm for it");
    algorithm_ = best.algo;
  }

  math::Address a_, b_, residual_, output_;
  float residual_factor_;
  Layout a_layout_, b_layout_, output_layout_;
  Operation operation_{CUBLAS_COMPUTE_32F, CUDA_R_32F};
  cublasLtHandle_t handle_ = nullptr;
  cublasLtMatmulAlgo_t algorithm_{};
};

class Cublas final : public Rival {
 public:
  explicit Cublas(const Request& request) {
    for (int64_t column = 0; const Factors::Part& part : request.factors.parts) {
      calls_.emplace_back(request, part, column);
      column += part.columns;
    }
  }

  void launch(CUstream stream, std::byte* workspace, std::byte* scratch) const override {
    for (const Call& call : calls_) call.launch(stream, workspace, scratch);
  }

 private:
  std::vector<Call> calls_;
};

}  // namespace
}  // namespace supple::cuda

extern "C" __attribute__((visibility("default"))) const supple::cuda::MakeRival supple_make_rival =
    supple::cuda::make_rival<supple::cuda::Cublas>;

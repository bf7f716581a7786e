// In place of cuBLASLt, which does not run on the emulated GPU. It notes what it is asked for, and only fills
// the result with one byte. So it wins any contest, and its work can be told from Supple's own.

#include <cublasLt.h>
#include <cuda.h>

#include <atomic>
#include <cstring>
#include <map>
#include <string>

namespace {

/// Any kind of descriptor. A layout's sizes are among its attributes.
using Attributes = std::map<int, int64_t>;

std::atomic<int> descriptors;
std::atomic<int> calls;
std::atomic<int> filling;
std::string latest;

Attributes& attributes_of(void* descriptor) { return *static_cast<Attributes*>(descriptor); }

template <class Raw>
cublasStatus_t create(Raw* descriptor, Attributes attributes = {}) {
  ++descriptors;
  *descriptor = reinterpret_cast<Raw>(new Attributes(std::move(attributes)));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(void* descriptor) {
  delete &attributes_of(descriptor);
  --descriptors;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void* descriptor, int name, const void* value, std::size_t bytes) {
  std::memcpy(&attributes_of(descriptor)[name], value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

std::string describe(void* layout) {
  Attributes& attributes = attributes_of(layout);
  return std::to_string(attributes[CUBLASLT_MATRIX_LAYOUT_ROWS]) + "x" +
         std::to_string(attributes[CUBLASLT_MATRIX_LAYOUT_COLS]) + "/" +
         std::to_string(attributes[CUBLASLT_MATRIX_LAYOUT_LD]) + " ";
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter,
// readability-inconsistent-declaration-parameter-name)
extern "C" {

void stand_in_fill_with(int byte) { filling = byte; }
int stand_in_calls() { return calls; }
int stand_in_descriptors() { return descriptors; }
const char* stand_in_latest_call() { return latest.c_str(); }

const char* cublasLtGetStatusString(cublasStatus_t) { return "the stand-in failed"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t*) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType, uint64_t rows,
                                          uint64_t columns, int64_t pitch) {
  return create(layout, {{CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                         {CUBLASLT_MATRIX_LAYOUT_COLS, columns},
                         {CUBLASLT_MATRIX_LAYOUT_LD, pitch}});
}
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t,
                                        cudaDataType_t) {
  return create(operation);
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy(operation); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy(preference);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name, const void* value,
                                                size_t bytes) {
  return set(layout, name, value, bytes);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name, const void* value,
                                              size_t bytes) {
  return set(operation, name, value, bytes);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  return set(preference, name, value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t*, int* found) {
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

/// The result is dense, and has 16-bit elements.
cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void*, const void*,
                              cublasLtMatrixLayout_t a, const void*, cublasLtMatrixLayout_t b,
                              const void* beta, const void*, cublasLtMatrixLayout_t, void* result,
                              cublasLtMatrixLayout_t d, const cublasLtMatmulAlgo_t*, void*, size_t,
                              cudaStream_t stream) {
  latest = describe(a) +
           (attributes_of(operation)[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_T ? "transposed " : "") +
           describe(b) + describe(d) + "epilogue " +
           std::to_string(attributes_of(operation)[CUBLASLT_MATMUL_DESC_EPILOGUE]) +
           (*static_cast<const float*>(beta) != 0 ? " added" : "");
  ++calls;
  const int64_t bytes =
      2 * attributes_of(d)[CUBLASLT_MATRIX_LAYOUT_LD] * attributes_of(d)[CUBLASLT_MATRIX_LAYOUT_COLS];
  const CUresult queued = cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(result), filling, bytes, stream);
  return queued == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
}
// NOLINTEND(readability-identifier-naming, readability-named-parameter,
// readability-inconsistent-declaration-parameter-name)

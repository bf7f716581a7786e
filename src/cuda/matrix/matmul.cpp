#include <algorithm>

#include "base/error.hpp"
#include "cuda/matrix/challenges.hpp"
#include "cuda/matrix/kernels.hpp"
#include "cuda/matrix/packing.hpp"
#include "cuda/matrix/product.hpp"

namespace supple::cuda {
namespace {

// Prefetching pays in a chain of matrix-vector products of 1024 by 1024, and hurts at 2048 by 2048.
constexpr std::size_t most_prefetched_bytes = 2 << 20;
constexpr int64_t most_rows_for_prefetching = 128;

int64_t pitch_of(const math::ConstantView& view) { return round_up(view.sizes[0], chunk_size_of(view.type)); }

std::vector<PackedWeights> pack_weights(const math::MatMul& product, Device& device) {
  constexpr int by_columns[] = {1, 0};
  std::vector<PackedWeights> weights;
  for (const math::ConstantView& view : product.weights)
    weights.emplace_back(view, by_columns, pitch_of(view), device);
  return weights;
}

Product::Kind kind_of(const math::MatMul& product, std::span<const PackedWeights> weights) {
  Product::Kind kind{.types = {product.a.address.type, product.b.address.type, product.type},
                     .sizes = {product_of(product.batch), product.rows, product.depth, {}},
                     .right = Right::weights,
                     .batch_axes = std::max<int64_t>(product.batch.size, 1),
                     .left_pitch = product.a.strides[product.batch.size]};
  for (const math::ConstantView& view : product.weights) {
    kind.weights.push_back({weights[kind.weights.size()].address(), {1, pitch_of(view)}});
    kind.types.b = view.type;
    kind.sizes.depth = view.sizes[0];
    kind.sizes.parts.push_back(view.sizes[1]);
  }
  if (product.weights.empty()) {
    kind.sizes.parts = {product.columns};
    kind.right = product.b.strides[product.batch.size] == 1 ? Right::by_columns : Right::by_rows;
  }
  return kind;
}

class MatMul {
 public:
  using Parameters = math::MatMul;

  MatMul(const Parameters& product, Device& device)
      : device_(device),
        weights_(pack_weights(product, device)),
        product_(kind_of(product, weights_), product.epilogue.tape, device) {}

  void bind(const Parameters& product, Steps& steps) const {
    Factors factors = factors_of(product);
    if (product.next_weight != nullptr && device_.prefetches() && product.rows <= most_rows_for_prefetching) {
      const std::span<const std::byte> next = device_.working_form(*product.next_weight);
      if (next.size() <= most_prefetched_bytes) factors.next_weights = next;
    }
    product_.launch(factors, steps);
  }

  std::optional<Challenge> challenge(const Parameters& product) const {
    return challenge_for(factors_of(product), product.epilogue.tape, device_);
  }

  static std::string describe(const Parameters& product, runtime::Stream& /*stream*/) {
    return fmt::format("{} batch={} rows={} columns={} depth={} constant={} bias={}", product.type,
                       to_string(product.batch), product.rows, product.columns, product.depth,
                       !product.weights.empty(), bool{product.bias});
  }

 private:
  Factors factors_of(const Parameters& product) const {
    Factors factors{
        .batch = {product.batch.begin(), product.batch.end()}, .rows = product.rows, .depth = product.depth};
    if (factors.batch.empty()) factors.batch = {1};
    const std::size_t rank = factors.batch.size() + 2;
    const auto widened = [&](View view) {
      view.strides.insert(view.strides.begin(), rank - view.strides.size(), 0);
      return view;
    };

    factors.a = widened(View::of(product.a));
    if (weights_.empty()) factors.parts.push_back({product.columns, widened(View::of(product.b))});
    for (int64_t part = 0; const PackedWeights& weights : weights_) {
      const math::ConstantView& view = product.weights[part++];
      factors.parts.push_back({view.sizes[1], widened({weights.address(), {1, pitch_of(view)}})});
    }
    factors.bias = widened({product.bias, {1}});
    View output = widened({product.output, {product.columns, 1}});
    for (std::size_t axis = rank - 2; axis-- > 0;)
      output.strides[axis] =
          output.strides[axis + 1] * (axis == rank - 3 ? product.rows : factors.batch[axis + 1]);
    factors.tensors.push_back(std::move(output));
    for (const math::Operand& operand : operands_of(product.epilogue, product_.tape()))
      factors.tensors.push_back(widened(View::of(operand)));
    return factors;
  }

  Device& device_;
  std::vector<PackedWeights> weights_;
  Product product_;
};

}  // namespace

void add_matmul_kernel(runtime::KernelRegistry& registry, Device& device) {
  add_kernel<MatMul>(registry, device);
}

}  // namespace supple::cuda

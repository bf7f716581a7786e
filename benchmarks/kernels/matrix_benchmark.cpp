// The matrix kernels on their own, at the sizes of common models. Where a model's weights would not stay in
// the cache, each launch takes the next of several copies.

#include <benchmark/benchmark.h>

#include <chrono>
#include <deque>
#include <memory_resource>
#include <utility>
#include <vector>

#include "cpu/device.hpp"
#include "math/kernels.hpp"

namespace supple {
namespace {

using Sizes = std::vector<int64_t>;

template <class T>
math::Array<T> array(const std::vector<T>& values) {
  return {values.data(), std::ssize(values)};
}

class Bench final : runtime::Binder {
 public:
  Bench() : device_(available_threads(), Allocator()), stream_(device_.make_stream()) {
    stream_->set_bases(bases_);
  }

  math::Address floats(int64_t count) { return address_of(blocks_.emplace_back(filled(count)).get()); }
  Weight* weight(int64_t count) { return &weights_.emplace_back(filled(count), count * 4, Allocator()); }

  /// `parameters` must outlive the bench's run.
  template <class Parameters>
  void add(const Parameters& parameters) {
    kernels_.push_back(device_.kernels().prepare(Parameters::name, &parameters));
    const auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < 8; ++round) {
      scratch_used_ = 0;
      const runtime::BoundKernel bound = kernels_.back()->bind(&parameters, *this);
      if (round == 0) bound_.push_back(bound);
    }
    bind_seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / 8;
  }

  void run(benchmark::State& state, int64_t multiply_adds, int64_t weights) {
    stream_->begin();
    std::size_t next = 0;
    for ([[maybe_unused]] auto _ : state) {
      bound_[next].launch(bound_[next].args, *stream_);
      if (++next == bound_.size()) next = 0;
    }
    stream_->end();
    state.counters["bind_seconds"] = bind_seconds_;
    constexpr auto rate = benchmark::Counter::kIsIterationInvariantRate;
    state.counters["flop"] = {2.0 * static_cast<double>(multiply_adds), rate};
    state.counters["weight_bytes"] = {4.0 * static_cast<double>(weights), rate};
  }

 private:
  static math::Address address_of(const void* data) {
    return {reinterpret_cast<std::intptr_t>(data), runtime::weights_base};
  }

  Memory filled(int64_t count) {
    const Memory memory = device_.allocate(count * 4);
    auto* values = reinterpret_cast<float*>(memory.get());
    for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * 7919 % 1021 - 510) / 4096;
    return memory;
  }

  math::Address scratch(int64_t bytes) override {
    const int64_t start = std::exchange(scratch_used_, scratch_used_ + (bytes + 63) / 64 * 64);
    return address_of(scratch_.get() + start);
  }

  void* allocate(int64_t bytes) override { return tables_.allocate(bytes); }

  cpu::Device device_;
  std::unique_ptr<runtime::Stream> stream_;
  std::byte* bases_[runtime::first_slot] = {};
  Memory scratch_ = device_.allocate(256 << 20);
  int64_t scratch_used_ = 0;
  double bind_seconds_ = 0;
  std::pmr::monotonic_buffer_resource tables_;
  std::vector<Memory> blocks_;
  std::deque<Weight> weights_;
  std::vector<std::unique_ptr<runtime::Kernel>> kernels_;
  std::vector<runtime::BoundKernel> bound_;
};

int64_t copies_for(int64_t megabytes, int64_t weights) {
  return std::max<int64_t>((megabytes << 18) / weights, 1);
}

void matmul(benchmark::State& state) {
  const int64_t rows = state.range(0), columns = state.range(1), depth = state.range(2);
  const Sizes sizes{depth, columns}, strides{columns, 1}, a_strides{depth, 1};
  Bench bench;
  math::MatMul product{DataType::float32, {},    rows,
                       columns,           depth, {bench.floats(rows * depth), array(a_strides)}};
  product.bias = bench.floats(columns);
  product.output = bench.floats(rows * columns);
  for (int64_t copy = copies_for(state.range(3), depth * columns); copy > 0; --copy) {
    const math::ConstantView view{bench.weight(depth * columns), 0, array(sizes), array(strides)};
    product.weights = {&view, 1};
    bench.add(product);
  }
  bench.run(state, rows * columns * depth, columns * depth);
}

/// Over one axis if the height is 1. A residual sum and Relu follow if the channels grow fourfold.
void conv(benchmark::State& state) {
  const int64_t inputs = state.range(2), outputs = state.range(3), size = state.range(4),
                stride = state.range(5);
  const int64_t groups = state.range(6);
  std::vector<math::Window> windows;
  Sizes sizes{outputs, inputs / groups};
  int64_t positions = 1, taps = 1;
  for (int axis = state.range(0) == 1 ? 1 : 0; axis < 2; ++axis) {
    const int64_t length = state.range(axis), pad = size % 2 == 1 ? size / 2 : 0;
    windows.push_back({length, (length + 2 * pad - size) / stride + 1, size, stride, 1, pad, pad});
    sizes.push_back(size);
    positions *= windows.back().output;
    taps *= size;
  }
  Sizes strides(sizes.size(), 1);
  for (std::size_t axis = sizes.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * sizes[axis];

  Bench bench;
  math::Conv conv{1,       groups,         inputs,
                  outputs, array(windows), bench.floats(state.range(0) * state.range(1) * inputs)};
  conv.bias = bench.floats(outputs);
  conv.output = bench.floats(positions * outputs);
  const std::vector<DataType> types(2, DataType::float32);
  const std::vector<math::Instruction> residual{{math::Formula::Add, DataType::float32, {0, 1}},
                                                {math::Formula::Relu, DataType::float32, {2}}};
  const Sizes residual_strides{outputs, 1};
  const math::Operand operand{bench.floats(positions * outputs), array(residual_strides)};
  if (outputs == 4 * inputs) conv.epilogue = {{array(types), array(residual)}, {&operand, 1}};
  const int64_t weights = outputs * strides[0];
  for (int64_t copy = copies_for(state.range(7), weights); copy > 0; --copy) {
    conv.weights = {bench.weight(weights), 0, array(sizes), array(strides)};
    bench.add(conv);
  }
  bench.run(state, positions * outputs * taps * inputs / groups, weights);
}

void max_pool(benchmark::State& state) {
  const int64_t side = state.range(0), channels = state.range(1);
  const std::vector<math::Window> windows(2, {side, side / 2, 3, 2, 1, 1, 1});
  const int64_t outputs = side * side / 4 * channels;
  Bench bench;
  const math::Pool pool{math::Pooling::max,   1, channels, array(windows), bench.floats(4 * outputs),
                        bench.floats(outputs)};
  bench.add(pool);
  bench.run(state, 9 * outputs, 0);
}

void attention(benchmark::State& state) {
  const int64_t batch = state.range(0), queries = state.range(1), keys = state.range(2),
                depth = state.range(3);
  constexpr int64_t heads = 12;
  const int64_t width = heads * depth;
  const Sizes input_strides{keys * 3 * width, depth, 3 * width, 1},
      output_strides{queries * width, depth, width, 1};
  Bench bench;
  const math::Address input = bench.floats(batch * input_strides[0]);
  math::Attention attention{batch, heads, heads, queries, keys, depth, depth, 0.125F};
  attention.query = {input, array(input_strides)};
  attention.key = {input + 4 * width, array(input_strides)};
  attention.value = {input + 8 * width, array(input_strides)};
  attention.output = {bench.floats(batch * queries * width), array(output_strides)};
  bench.add(attention);
  bench.run(state, 2 * batch * queries * keys * width, 0);
}

using Family = benchmark::internal::Benchmark;

void add_cases(Family* family, const std::vector<Sizes>& cases) {
  family->UseRealTime()->Unit(benchmark::kMicrosecond);
  for (const Sizes& sizes : cases) family->Args(sizes);
}

// "mb" is the size of all the copies of the weights.

BENCHMARK(matmul)->ArgNames({"rows", "columns", "depth", "mb"})->Apply([](Family* family) {
  add_cases(family,
            {{1024, 2304, 768, 64}, {1024, 768, 3072, 64}, {1024, 2048, 2048, 64}, {128, 3072, 768, 128}});
  add_cases(family, {{64, 1536, 384, 42}, {32, 384, 1536, 42}, {20, 384, 384, 42}, {8, 1536, 384, 42}});
  add_cases(family, {{1, 3072, 768, 256}, {1, 768, 768, 256}, {1, 50257, 768, 0}});
  add_cases(family, {{2048, 64, 257, 0}, {2000, 2000, 3, 0}, {1, 512, 128, 0}, {1, 16, 16, 0}});
});

BENCHMARK(conv)
    ->ArgNames({"h", "w", "in", "out", "size", "stride", "groups", "mb"})
    ->Apply([](Family* family) {
      add_cases(family, {{224, 224, 3, 64, 7, 2, 1, 0}, {56, 56, 128, 128, 3, 2, 1, 0}});
      add_cases(family, {{56, 56, 64, 256, 1, 1, 1, 0}, {56, 56, 256, 64, 1, 1, 1, 0}});
      add_cases(family, {{14, 14, 256, 1024, 1, 1, 1, 96}, {7, 7, 2048, 512, 1, 1, 1, 96}});
      add_cases(family, {{56, 56, 64, 64, 3, 1, 1, 0}, {28, 28, 128, 128, 3, 1, 1, 24}});
      add_cases(family, {{14, 14, 256, 256, 3, 1, 1, 48}, {7, 7, 512, 512, 3, 1, 1, 96}});
      add_cases(family, {{112, 112, 32, 32, 3, 1, 32, 0}, {14, 14, 384, 384, 7, 1, 384, 0}});
      add_cases(family, {{56, 56, 128, 128, 3, 1, 32, 0}, {14, 14, 512, 512, 3, 1, 32, 0}});
      add_cases(family, {{1, 512, 256, 512, 5, 1, 1, 0}, {1, 640, 1, 258, 256, 128, 1, 0}});
      add_cases(family,
                {{1, 4, 129, 128, 3, 1, 1, 0}, {1, 2, 64, 64, 3, 2, 1, 0}, {1, 1, 128, 1, 1, 1, 1, 0}});
    });

BENCHMARK(max_pool)->ArgNames({"side", "channels"})->Apply([](Family* family) {
  add_cases(family, {{112, 64}});
});

BENCHMARK(attention)->ArgNames({"batch", "queries", "keys", "depth"})->Apply([](Family* family) {
  add_cases(family, {{8, 128, 128, 64}, {32, 47, 47, 32}, {1, 13, 13, 32}, {1, 37, 37, 32}, {1, 1, 200, 64}});
});

}  // namespace
}  // namespace supple

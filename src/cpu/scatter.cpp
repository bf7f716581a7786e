#include <cstring>
#include <string>

#include "cpu/compute_types.hpp"
#include "cpu/formulas-inl.hpp"
#include "cpu/kernels.hpp"
#include "cpu/route.hpp"
#include "math/selection.hpp"

// The loops wait for memory, so they are compiled for the baseline alone.
HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

struct Replace {
  auto operator()(auto /*old*/, auto update) const { return update; }
};

template <class T, class Combine>
void combine_run(T* data, const T* updates, int64_t count) {
  // The compiler vectorises a loop of fixed length into memory that nothing aliases.
  constexpr int batch = 16;
  if (std::is_same_v<Combine, Replace> && count >= batch) {
    std::memcpy(data, updates, count * sizeof(T));
    return;
  }
  for (; count >= batch; count -= batch, data += batch, updates += batch) {
    T results[batch];
#pragma GCC unroll 16
    for (int i = 0; i < batch; ++i) results[i] = Combine()(data[i], updates[i]);
    std::memcpy(data, results, sizeof results);
  }
  for (int64_t i = 0; i < count; ++i) data[i] = Combine()(data[i], updates[i]);
}

template <class T, class Combine>
HWY_FLATTEN void store_block(const Route& route, const Stream& stream, const int64_t* offsets, int64_t rows,
                             int64_t columns) {
  const BlockStrides from = route.walk.strides(Route::output_operand);
  const BlockStrides to = route.walk.strides(Route::data_operand);
  const T* updates = stream.resolve<const T>(route.gather.output) + offsets[Route::output_operand];
  T* data = stream.resolve<T>(route.gather.data.address) + offsets[Route::data_operand];
  if (route.by_rows && to.column == 1) {
    return route.follow_line(stream, offsets, 0, &BlockStrides::row, rows, [=](int64_t row, int64_t move) {
      combine_run<T, Combine>(data + row * to.row + move, updates + row * from.row, columns);
    });
  }
  for (int64_t row = 0; row < rows; ++row, data += to.row, updates += from.row) {
    route.follow_line(stream, offsets, row, &BlockStrides::column, columns,
                      [=](int64_t column, int64_t move) {
                        T& target = data[column * to.column + move];
                        target = Combine()(target, updates[column]);
                      });
  }
}

using StoreBlock = decltype(&store_block<float, Replace>);

StoreBlock replacing(int width) {
  switch (width) {
    case 1: return store_block<std::uint8_t, Replace>;
    case 2: return store_block<std::uint16_t, Replace>;
    case 4: return store_block<std::uint32_t, Replace>;
    default: return store_block<std::uint64_t, Replace>;
  }
}

StoreBlock combining(math::Reducer reducer, DataType type) {
  return with_compute_type(type, [=]<class T>(T) -> StoreBlock {
    switch (reducer) {
      case math::Reducer::sum: return store_block<T, formula::Add>;
      case math::Reducer::product: return store_block<T, formula::Mul>;
      case math::Reducer::max: return store_block<T, formula::Max>;
      default: return store_block<T, formula::Min>;
    }
  });
}

}  // namespace
}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace supple::cpu {
namespace {

using HWY_NAMESPACE::combining, HWY_NAMESPACE::replacing, HWY_NAMESPACE::StoreBlock;

struct Scatter {
  using Parameters = math::Scatter;

  struct Args {
    Route route;
    StoreBlock store;
    const char* reduction;
  };

  static Args bind(const Parameters& work, runtime::Binder& binder) {
    const Route route(work.route, binder);
    if (work.combines) return {route, combining(work.reducer, work.type), info_of(work.reducer).name};
    return {route, replacing(work.route.width), "none"};
  }

  /// On one thread, since any two updates may meet.
  static void launch(const Args& args, Stream& stream) {
    args.route.walk.run(stream.pool(), 0, [&](const int64_t* offsets, int64_t rows, int64_t columns) {
      args.store(args.route, stream, offsets, rows, columns);
    });
  }

  static std::string describe(const Args& args) {
    return fmt::format("reduction={} {}", args.reduction, args.route.describe());
  }
};

}  // namespace

void add_scatter_kernel(runtime::KernelRegistry& registry, Device& device) { registry.add<Scatter>(device); }

}  // namespace supple::cpu

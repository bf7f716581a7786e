#include <cstring>
#include <string>

#include "cpu/kernels.hpp"
#include "cpu/route.hpp"
#include "cpu/simd.hpp"

namespace supple::cpu {
namespace {

struct Gather {
  using Parameters = math::Gather;

  struct Args {
    Route route;
    BlockCopy copy;
  };

  static Args bind(const Parameters& gather, runtime::Binder& binder) {
    return {Route(gather, binder), block_copy(gather.width)};
  }

  static void launch(const Args& args, Stream& stream) {
    const Route& route = args.route;
    const double nanoseconds = (route.by_rows ? 0.1 : 0.5) * static_cast<double>(route.walk.elements());
    route.walk.run(stream.pool(), nanoseconds, [&](const int64_t* offsets, int64_t rows, int64_t columns) {
      switch (route.gather.width) {
        case 1: return take_block<1>(args, stream, offsets, rows, columns);
        case 2: return take_block<2>(args, stream, offsets, rows, columns);
        case 4: return take_block<4>(args, stream, offsets, rows, columns);
        default: return take_block<8>(args, stream, offsets, rows, columns);
      }
    });
  }

  static std::string describe(const Args& args) { return args.route.describe(); }

 private:
  /// Several rows at once, so that each place is read less often.
  template <int64_t width, int rows>
  static void take_places(const std::byte* data, int64_t data_stride, std::byte* output,
                          int64_t output_stride, std::span<const int64_t> places) {
    for (const int64_t place : places) {
#pragma GCC unroll 4
      for (int row = 0; row < rows; ++row)
        std::memcpy(output + row * output_stride * width, data + row * data_stride * width + place, width);
      output += width;
    }
  }

  template <int64_t width>
  static void take_block(const Args& args, const Stream& stream, const int64_t* offsets, int64_t rows,
                         int64_t columns) {
    const Route& route = args.route;
    const BlockStrides from = route.walk.strides(Route::data_operand);
    const BlockStrides to = route.walk.strides(Route::output_operand);
    const auto* data =
        stream.resolve<const std::byte>(route.gather.data.address + offsets[Route::data_operand] * width);
    auto* output = stream.resolve<std::byte>(route.gather.output + offsets[Route::output_operand] * width);
    if (route.by_rows && from.column == 1 && columns * width < 32) {
      return route.follow_line(stream, offsets, 0, &BlockStrides::row, rows, [=](int64_t row, int64_t move) {
        copy_few_bytes(output + row * to.row * width, data + (row * from.row + move) * width,
                       columns * width);
      });
    }
    if (route.by_rows) {
      return route.follow_line(
          stream, offsets, 0, &BlockStrides::row, rows, [=, copy = args.copy](int64_t row, int64_t move) {
            copy(data + (row * from.row + move) * width, from, output + row * to.row * width, to, 1, columns);
          });
    }
    if (constexpr int64_t most_columns = 2048; route.by_columns && rows > 1 && columns <= most_columns) {
      int64_t places[most_columns];
      route.follow_line(stream, offsets, 0, &BlockStrides::column, columns,
                        [&places, from](int64_t column, int64_t move) {
                          places[column] = (column * from.column + move) * width;
                        });
      int64_t row = 0;
      for (; row + 4 <= rows; row += 4)
        take_places<width, 4>(data + row * from.row * width, from.row, output + row * to.row * width, to.row,
                              {places, places + columns});
      for (; row < rows; ++row)
        take_places<width, 1>(data + row * from.row * width, from.row, output + row * to.row * width, to.row,
                              {places, places + columns});
      return;
    }
    for (int64_t row = 0; row < rows; ++row, data += from.row * width, output += to.row * width) {
      route.follow_line(
          stream, offsets, row, &BlockStrides::column, columns, [=](int64_t column, int64_t move) {
            std::memcpy(output + column * width, data + (column * from.column + move) * width, width);
          });
    }
  }
};

}  // namespace

void add_gather_kernel(runtime::KernelRegistry& registry, Device& device) { registry.add<Gather>(device); }

}  // namespace supple::cpu

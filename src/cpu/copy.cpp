#include <numeric>
#include <string>

#include "base/error.hpp"
#include "cpu/kernels.hpp"
#include "cpu/walk.hpp"
#include "math/kernels.hpp"

namespace supple::cpu {
namespace {

struct Copy {
  using Parameters = math::Copy;

  struct Args {
    BlockCopy copy;
    int64_t width;
    math::Address source;
    math::Address target;
    Walk walk;
  };

  static Args bind(const Parameters& copy, runtime::Binder& binder) {
    const int64_t* const strides[] = {copy.source.strides.data, copy.target.strides.data};
    return {block_copy(copy.width), copy.width, copy.source.address, copy.target.address,
            Walk(copy.sizes, strides, binder, {})};
  }

  static void launch(const Args& args, Stream& stream) {
    const BlockStrides from = args.walk.strides(0);
    const BlockStrides to = args.walk.strides(1);
    const double each = from.column == to.column ? 0.015 * static_cast<double>(args.width) : 0.15;
    args.walk.run(stream.pool(), each * static_cast<double>(args.walk.elements()),
                  [&](const int64_t* offsets, int64_t rows, int64_t columns) {
                    args.copy(stream.resolve<void>(args.source + offsets[0] * args.width), from,
                              stream.resolve<void>(args.target + offsets[1] * args.width), to, rows, columns);
                  });
  }

  static std::string describe(const Args& args) {
    return fmt::format("width={} {}", args.width, args.walk.describe());
  }
};

struct Write {
  using Parameters = math::Write;

  static Parameters bind(const Parameters& write, runtime::Binder& /*binder*/) { return write; }

  static void launch(const Parameters& write, Stream& stream) {
    std::ranges::copy(write.values, stream.resolve<int64_t>(write.output));
  }

  static std::string describe(const Parameters& write) {
    return fmt::format("values={}", to_string(std::span(write.values.begin(), write.values.end())));
  }
};

struct Iota {
  using Parameters = math::Iota;

  static Parameters bind(const Parameters& iota, runtime::Binder& /*binder*/) { return iota; }

  static void launch(const Parameters& iota, Stream& stream) {
    auto* output = stream.resolve<int64_t>(iota.output);
    parallel_for(stream.pool(), iota.count, 0.3 * static_cast<double>(iota.count),
                 [=](int64_t begin, int64_t end) { std::iota(output + begin, output + end, begin); });
  }

  static std::string describe(const Parameters& iota) { return fmt::format("count={}", iota.count); }
};

}  // namespace

void add_copy_kernels(runtime::KernelRegistry& registry, Device& device) {
  registry.add<Copy>(device);
  registry.add<Write>(device);
  registry.add<Iota>(device);
}

}  // namespace supple::cpu

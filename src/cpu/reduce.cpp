#include <string>

#include "base/error.hpp"
#include "cpu/kernels.hpp"
#include "cpu/line_loops.hpp"
#include "cpu/parallel.hpp"
#include "math/kernels.hpp"

namespace supple::cpu {
namespace {

std::string describe_lines(math::Reducer reducer, DataType type, const math::Lines& lines) {
  return fmt::format("{} {} outer={} extent={} inner={}", info_of(reducer).name, name_of(type), lines.outer,
                     lines.extent, lines.inner);
}

/// Lines cut into blocks for the threads. Each line may be cut into parts too, by its length alone, so that
/// the result does not depend on the threads.
struct Split {
  Split(const math::Lines& lines, int64_t part_length, double nanoseconds_per_element)
      : lines(lines),
        part_length(part_length),
        parts(lines.extent > part_length ? divide_up(lines.extent, part_length) : 1),
        strips(divide_up(lines.inner, max_block_lines)),
        nanoseconds(static_cast<double>(lines.outer) *
                    (3 + nanoseconds_per_element * static_cast<double>((lines.extent + 1) * lines.inner))) {}

  /// Calls `visit(start, size)` for each block.
  template <class Visit>
  void run(ThreadPool& pool, const Visit& visit) const {
    parallel_for(pool, lines.outer * parts * strips, nanoseconds, [&](int64_t begin, int64_t end) {
      if (parts * strips == 1) return visit({begin, 0, 0}, {end - begin, lines.extent, lines.inner});
      for (int64_t block = begin; block < end; ++block) {
        const math::Lines start{block / strips / parts, block / strips % parts * part_length,
                                block % strips * max_block_lines};
        visit(start, {1, std::min(part_length, lines.extent - start.extent),
                      std::min(max_block_lines, lines.inner - start.inner)});
      }
    });
  }

  int64_t offset_of(const math::Lines& place) const {
    return (place.outer * lines.extent + place.extent) * lines.inner + place.inner;
  }

  math::Lines lines;
  int64_t part_length;
  int64_t parts;
  int64_t strips;
  double nanoseconds;
};

/// What both kernels prepare.
class LineKernel {
 public:
  template <class Parameters>
  LineKernel(const Parameters& parameters, Device& /*device*/)
      : reducer_(parameters.reducer), type_(parameters.type) {}

 protected:
  /// How a stage reads its input.
  struct Source {
    math::Address address;
    int64_t width;
    LineLoops loops;

    const void* at(int64_t offset, const Stream& stream) const {
      return stream.resolve<void>(address + offset * width);
    }
  };

  DataType type_at(math::Address address) const { return is_half(address.type) ? address.type : type_; }

  Source source(math::Address input) const {
    return {input, size_of(type_at(input)), line_loops(reducer_, type_at(input))};
  }

  math::Reducer reducer_;
  DataType type_;
};

class Reduce : public LineKernel {
 public:
  using Parameters = math::Reduce;
  using LineKernel::LineKernel;

  /// Long lines are reduced in parts, whose results are the lines of a further stage. That shares one line
  /// among threads, and bounds the rounding error of its sum.
  struct Args {
    const Reduce* kernel;
    Split split;
    Source input;
    math::Address output;
    const Args* next;
  };

  Args bind(const Parameters& reduce, runtime::Binder& binder) const {
    const auto [outer, extent, inner] = reduce.lines;
    const bool divisible = info_of(reducer_).finish == math::Finish::value;
    const Split split(reduce.lines, divisible ? std::max<int64_t>(256, 16384 / inner) : extent,
                      type_ == DataType::float32 ? 0.04 : 0.2);
    if (split.parts == 1) return {this, split, source(reduce.input), reduce.output, nullptr};
    const int64_t bytes = outer * split.parts * inner * size_of(type_);
    Parameters rest = reduce;
    rest.lines.extent = split.parts;
    rest.input = binder.scratch(bytes);
    return {this, split, source(reduce.input), rest.input,
            new (binder.table<Args>(1)) Args(bind(rest, binder))};
  }

  static void launch(const Args& args, Stream& stream) {
    const Reduce& kernel = *args.kernel;
    const Split& split = args.split;
    const math::Finish finish = info_of(kernel.reducer_).finish;
    const int64_t output_width =
        size_of(finish == math::Finish::value ? kernel.type_at(args.output) : DataType::int64);
    split.run(stream.pool(), [&](const math::Lines& start, const math::Lines& size) {
      const int64_t part = start.extent > 0 ? start.extent / split.part_length : 0;
      const int64_t place = (start.outer * split.parts + part) * split.lines.inner + start.inner;
      args.input.loops.reduce({split.lines, size, args.input.at(split.offset_of(start), stream),
                               stream.resolve<void>(args.output + place * output_width), args.output.type},
                              finish);
    });
    if (args.next != nullptr) launch(*args.next, stream);
  }

  static std::string describe(const Args& args) {
    return describe_lines(args.kernel->reducer_, args.kernel->type_, args.split.lines);
  }
};

class Accumulate : public LineKernel {
 public:
  using Parameters = math::Accumulate;
  using LineKernel::LineKernel;

  struct Args {
    const Accumulate* kernel;
    const Parameters* work;
    Source input;
    Split split;
  };

  Args bind(const Parameters& work, runtime::Binder& /*binder*/) const {
    return {this, &work, source(work.input),
            Split(work.lines, work.lines.extent, work.lines.inner == 1 ? 0.6 : 0.15)};
  }

  static void launch(const Args& args, Stream& stream) {
    const Parameters& work = *args.work;
    const int64_t output_width = size_of(args.kernel->type_at(work.output));
    args.split.run(stream.pool(), [&](const math::Lines& start, const math::Lines& size) {
      const int64_t offset = args.split.offset_of(start);
      args.input.loops.accumulate(
          {work.lines, size, args.input.at(offset, stream),
           stream.resolve<void>(work.output + offset * output_width), work.output.type},
          work.exclusive, work.reverse);
    });
  }

  static std::string describe(const Args& args) {
    return describe_lines(args.work->reducer, args.work->type, args.work->lines);
  }
};

}  // namespace

void add_reduce_kernels(runtime::KernelRegistry& registry, Device& device) {
  registry.add<Reduce>(device);
  registry.add<Accumulate>(device);
}

}  // namespace supple::cpu

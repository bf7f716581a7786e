#include "runtime/observer.hpp"

#include <algorithm>

#include "runtime/executor.hpp"

namespace supple::runtime {

RegionRun::RegionRun(const Frame& frame, const Region& region, const Plan& plan, Stream& stream,
                     bool plan_is_new)
    : frame(frame), region(region), plan(plan), stream(stream), plan_is_new(plan_is_new) {
  region.details.run(frame.symbols, details);
}

int RegionRun::stream_id() const { return stream.executor().id(); }

Tensor KernelRun::read(const Use& use) const {
  const Tensor buffer(DataType::uint8, {run.plan.registers[use.bytes]});
  run.stream.read(buffer.data(), run.stream.resolve<std::byte>({run.plan.registers[use.offset], use.base}),
                  buffer.size());
  Tensor::Shape shape;
  for (const Register size : use.sizes) shape.push_back(run.details[size]);
  Tensor tensor(use.type, shape);
  const int width = size_of(use.type);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    int64_t source = run.details[use.start];
    for (int64_t rest = i, axis = std::ssize(shape); axis-- > 0; rest /= shape[axis]) {
      source += rest % shape[axis] * run.details[use.strides[axis]];
    }
    std::copy_n(static_cast<const std::byte*>(buffer.data()) + source * width, width,
                static_cast<std::byte*>(tensor.data()) + i * width);
  }
  return tensor;
}

}  // namespace supple::runtime

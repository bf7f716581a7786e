#include "runtime/custom_kernels.hpp"

#include "base/error.hpp"
#include "runtime/blocking_call.hpp"
#include "runtime/executor.hpp"

namespace supple::runtime {
namespace {

/// A node's argument block for one shape.
struct Args {
  const Ports* ports;
  supple_tensor* tensors;  ///< The inputs, then the outputs.
  supple_call* block;
  math::Address workspace;
};

supple_tensor describe_port(const Port& port) {
  if (!port.type || port.sizing > Sizing::bounded) return {};
  const std::span shape(port.shape.begin(), port.shape.end());
  const int64_t count = element_count(shape, *port.type);
  if (count < 0) fail<RunError>("a tensor of shape {} is too large", to_string(shape));
  return {nullptr, count * size_of(*port.type), shape.data(), static_cast<std::int32_t>(shape.size()),
          static_cast<std::int32_t>(*port.type)};
}

supple_tensor describe_slot(const Slot& slot) {
  return {slot.data, slot.size_in_bytes(), slot.shape.data(), static_cast<std::int32_t>(slot.shape.size()),
          static_cast<std::int32_t>(slot.type)};
}

void locate_inputs(const Args& args, Stream& stream) {
  for (supple_tensor* tensor = args.tensors; const Port& port : args.ports->inputs) {
    if (port.sizing == Sizing::opaque)
      *tensor = describe_slot(stream.executor().frame().slots[port.address.base]);
    tensor++->data = stream.resolve<void>(port.address);
  }
}

/// Gives an output's slot its type, shape and memory.
Slot& settle(Executor& executor, const Port& port, DataType type, std::span<const int64_t> shape,
             int64_t bytes) {
  Frame& frame = executor.frame();
  frame.claim(port.address.base, bytes, executor.device());
  Slot& slot = frame.slots[port.address.base];
  slot.type = type;
  if (slot.shape.data() != shape.data()) slot.shape.assign(shape.begin(), shape.end());
  return slot;
}

/// A call that works on the program's own memory, and ends when it returns.
class DirectCall final : public Invocation {
 public:
  DirectCall(const Args& args, Stream& stream)
      : Invocation(*args.ports->node), ports_(*args.ports), executor_(stream.executor()) {
    locate_inputs(args, stream);
    for (supple_tensor* tensor = args.tensors + ports_.inputs.size; const Port& port : ports_.outputs) {
      if (port.sizing != Sizing::exact) *tensor = describe_port(port);
      if (port.sizing == Sizing::bounded) {
        settle(executor_, port, *port.type, {port.shape.begin(), port.shape.end()}, tensor->bytes);
      }
      tensor++->data = port.sizing <= Sizing::bounded ? stream.resolve<void>(port.address) : nullptr;
    }
    args.block->workspace = stream.resolve<void>(args.workspace);
    gpu_ = executor_.device().gpu();
    attach(*args.block, executor_, ports_);
  }

  template <class Work>
  void run(const Work& work) {
    guarded(work);
    check_finished();
  }

 private:
  Allowance allowance(int index) const override {
    const Port& port = ports_.outputs[index];
    return {port.type, port.sizing, {port.shape.begin(), port.shape.end()}};
  }

  supple_tensor place(int index, DataType type, std::span<const int64_t> shape, int64_t bytes) override {
    return describe_slot(settle(executor_, ports_.outputs[index], type, shape, bytes));
  }

  const Ports& ports_;
  Executor& executor_;
};

/// Whether the call needs copies of its tensors on the host.
bool is_staged(const Args& args, Stream& stream) {
  return !stream.executor().device().shares_host_memory() && !runs_on_gpu(args.ports->node->op);
}

std::shared_ptr<BlockingCall> start_call(const Args& args, Stream& stream,
                                         const std::function<void(supple::Call)>& work) {
  locate_inputs(args, stream);
  auto call = BlockingCall::start(*args.ports, std::span(args.tensors, args.ports->inputs.size),
                                  stream.executor(), work);
  args.block->inline_bytes = call->inline_bytes();
  return call;
}

void finish_call(BlockingCall& call, const Ports& ports, Stream& stream) {
  Executor& executor = stream.executor();
  for (const Port* port = ports.outputs.begin(); const Tensor& output : call.wait(executor)) {
    if (port->sizing != Sizing::exact)
      settle(executor, *port, output.type(), output.shape(), output.size_in_bytes());
    auto* target = stream.resolve<std::byte>(port++->address);
    if (output.is_on_host()) {
      stream.write(target, output.data(), output.size_in_bytes());
    } else {
      stream.copy(target, static_cast<const std::byte*>(output.data()), output.size_in_bytes());
    }
  }
}

/// What the four kernels share.
template <class Kind>
struct Base {
  using Parameters = Kind;

  static Args bind(const Ports& ports, Binder& binder) {
    const std::span tensors(binder.table<supple_tensor>(ports.inputs.size + ports.outputs.size),
                            ports.inputs.size + ports.outputs.size);
    std::ranges::transform(ports.outputs,
                           std::ranges::transform(ports.inputs, tensors.begin(), describe_port).out,
                           describe_port);
    auto* block = binder.table<supple_call>(1);
    *block = Invocation::make_block(*ports.node, tensors.first(ports.inputs.size),
                                    tensors.last(ports.outputs.size), ports.workspace_bytes);
    const bool has_workspace = ports.workspace_bytes > 0 && !ports.node->op.blocking;
    return {&ports, tensors.data(), block,
            has_workspace ? binder.scratch(ports.workspace_bytes) : math::Address()};
  }

  static std::string describe(const Args& args) {
    const NodeInfo& node = args.ports->node->node;
    return fmt::format("operator={}::{} inline_bytes={} workspace={}", escape(node.domain),
                       escape(node.op_type), args.block->inline_bytes, args.ports->workspace_bytes);
  }
};

struct Run : Base<RunCustom> {
  static void launch(const Args& args, Stream& stream) {
    const auto& run = args.ports->node->op.run;
    if (is_staged(args, stream)) return finish_call(*start_call(args, stream, run), *args.ports, stream);
    DirectCall(args, stream).run(run);
  }
};

struct Ask : Base<AskCondition> {
  static void launch(const Args& args, Stream& stream) {
    int64_t& result = stream.executor().frame().symbols[args.ports->index];
    const auto ask = [&](supple::Call call) { result = args.ports->node->condition(call); };
    if (is_staged(args, stream)) return finish_call(*start_call(args, stream, ask), *args.ports, stream);
    DirectCall(args, stream).run(ask);
  }

  static std::string describe(const Args& args, Stream& stream) {
    return fmt::format("function={} result={}",
                       quote(std::get<std::string>(args.ports->node->node.attributes.at("function"))),
                       stream.executor().frame().symbols[args.ports->index]);
  }
};

struct Start : Base<StartCustom> {
  static void launch(const Args& args, Stream& stream) {
    auto call = start_call(args, stream, args.ports->node->op.run);
    stream.executor().frame().events[args.ports->index] = std::move(call);
  }
};

struct Wait : Base<WaitCustom> {
  static void launch(const Args& args, Stream& stream) {
    const std::shared_ptr<BlockingCall> call = std::move(stream.executor().frame().events[args.ports->index]);
    finish_call(*call, *args.ports, stream);
  }
};

}  // namespace

void add_custom_kernels(KernelRegistry& registry, Device& device) {
  registry.add<Run>(device);
  registry.add<Ask>(device);
  registry.add<Start>(device);
  registry.add<Wait>(device);
}

}  // namespace supple::runtime

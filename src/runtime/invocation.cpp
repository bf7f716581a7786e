#include "runtime/invocation.hpp"

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "runtime/executor.hpp"

namespace supple::runtime {
namespace {

/// No exception may cross the C ABI.
template <class Work>
std::invoke_result_t<Work> for_c(supple_call* call, const Work& work) noexcept {
  try {
    return work();
  } catch (const std::exception& error) {
    Invocation::of(*call).note_failure(error.what());
    return nullptr;
  }
}

constexpr supple_call_api c_api{
    .input =
        [](supple_call* call, std::int32_t index) {
          return for_c(call,
                       [&] { return check_index("input", index, call->input_count), &call->inputs[index]; });
        },
    .output =
        [](supple_call* call, std::int32_t index) {
          return for_c(
              call, [&] { return check_index("output", index, call->output_count), &call->outputs[index]; });
        },
    .set_output =
        [](supple_call* call, std::int32_t index, std::int32_t type, std::int32_t rank,
           const int64_t* shape) {
          return for_c(call, [&] {
            require<RunError>(rank >= 0, "output {} cannot have the rank {}", index, rank);
            return &Invocation::of(*call).set_output(index, data_type_from_c(type), std::span(shape, rank));
          });
        },
    .fail =
        [](supple_call* call, const char* message) {
          Invocation::of(*call).note_failure(message != nullptr ? message : "it failed");
          return 1;
        },
    .signal = [](supple_call* call, int status) { Invocation::of(*call).signal(status == 0); },
    .device_shape =
        [](supple_call* call, const supple_tensor* tensor) {
          return for_c(call, [&] { return Invocation::of(*call).device_shape(*tensor); });
        }};

Tensor from_c(const supple_call& block, const supple_tensor& tensor,
              std::shared_ptr<const void> owner = nullptr) {
  if (tensor.type == SUPPLE_NO_TYPE) return {};
  return {static_cast<DataType>(tensor.type),
          {tensor.shape, tensor.shape + tensor.rank},
          tensor.data,
          std::move(owner),
          Invocation::of(block).gpu_of(tensor.data)};
}

}  // namespace

void check_index(const char* role, int index, int count) {
  require<RunError>(0 <= index && index < count, "there is no {} {}: the node has {}", role, index, count);
}

supple_call Invocation::make_block(const CustomNode& node, std::span<const supple_tensor> inputs,
                                   std::span<const supple_tensor> outputs, int64_t workspace_bytes) {
  return {.api = &c_api,
          .node = &node.c_node(),
          .inputs = inputs.data(),
          .outputs = outputs.data(),
          .input_count = static_cast<std::int32_t>(inputs.size()),
          .output_count = static_cast<std::int32_t>(outputs.size()),
          .workspace_bytes = workspace_bytes};
}

void Invocation::attach(supple_call& block, Executor& executor, const Ports& ports) {
  block_ = &block;
  if (!node_.op.blocking) waiting_ = &executor;
  block.internal = this;
  block.stream = gpu_ != Tensor::host ? executor.stream().native_handle() : nullptr;
  block.context_id = executor.id();
  block.step = executor.step();
  if (!node_.op.pure) executor.note_effect();
  if (!node_.op.inline_inputs.empty()) pack_inline_inputs(executor, ports);
}

int Invocation::gpu_of(const void* data) const {
  const auto distance =
      reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(block_->inline_area);
  return distance < SUPPLE_INLINE_BYTES ? Tensor::host : gpu_;
}

const int64_t* Invocation::device_shape(const supple_tensor& tensor) {
  if (gpu_ == Tensor::host) return tensor.shape;
  require<RunError>(waiting_ != nullptr && !node_.op.replayable,
                    "an operator that is replayable or blocking cannot have a shape on the device");
  const int64_t bytes = tensor.rank * int64_t{sizeof(int64_t)};
  const Memory& copy = device_shapes_.emplace_back(waiting_->device().allocate(bytes));
  waiting_->stream().write(copy.get(), tensor.shape, bytes);
  waiting_->stream().native_handle();  // Sends it ahead of what the operator queues.
  return reinterpret_cast<const int64_t*>(copy.get());
}

void Invocation::parallel(int64_t count, const std::function<void(int64_t)>& task) {
  if (waiting_ == nullptr || count <= 1) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  const std::thread::id caller = std::this_thread::get_id();
  waiting_->device().pool().run(count, [&](int64_t index, int /*thread*/) {
    if (std::this_thread::get_id() == caller) waiting_->poll();
    task(index);
  });
}

void Invocation::pack_inline_inputs(Executor& executor, const Ports& ports) {
  std::ranges::fill(block_->inline_area, 0);
  block_->inline_bytes = 0;
  for (const int index : node_.op.inline_inputs) {
    auto& tensor = const_cast<supple_tensor&>(block_->inputs[index]);
    if (tensor.bytes == 0 || tensor.bytes > SUPPLE_INLINE_BYTES - block_->inline_bytes) continue;
    void* place = block_->inline_area + block_->inline_bytes;
    const math::Address source = ports.inputs[index].address;
    if (const Slot& slot = executor.frame().slots[source.base]; slot.mirror != nullptr) {
      slot.read(place, source.offset, tensor.bytes, executor.stream());
    } else {
      executor.stream().read(place, executor.stream().resolve<std::byte>(source), tensor.bytes);
    }
    tensor.data = place;
    block_->inline_bytes += (tensor.bytes + SUPPLE_INLINE_ALIGNMENT - 1) & -SUPPLE_INLINE_ALIGNMENT;
  }
}

const supple_tensor& Invocation::set_output(int index, DataType type, std::span<const int64_t> shape) {
  check_index("output", index, block_->output_count);
  const auto [declared, sizing, sizes] = allowance(index);
  if (declared && type != *declared)
    fail<RunError>("output {} is {}, but must be {}", index, type, *declared);
  const int64_t count = element_count(shape, type);
  if (count < 0 || std::ssize(shape) > max_rank)
    fail<RunError>("output {} cannot have the shape {}", index, to_string(shape));
  if (sizing == Sizing::unbounded && shape.size() != sizes.size()) {
    fail<RunError>("output {} has the shape {}, but must have {} dimensions", index, to_string(shape),
                   sizes.size());
  }
  if (sizing == Sizing::exact
          ? !std::ranges::equal(shape, sizes)
          : sizing == Sizing::bounded && !std::ranges::equal(shape, sizes, std::less_equal())) {
    fail<RunError>("output {} has the shape {}, but must have {}{}", index, to_string(shape),
                   sizing == Sizing::bounded ? "at most " : "", to_string(sizes));
  }
  auto& output = const_cast<supple_tensor&>(block_->outputs[index]);
  if (sizing != Sizing::exact) output = place(index, type, shape, count * size_of(type));
  return output;
}

void Invocation::note_failure(std::string message) {
  if (!failure_) failure_ = std::move(message);
}

void Invocation::throw_failure(std::string message) {
  note_failure(std::move(message));
  throw RunError(*failure_);
}

void Invocation::signal(bool /*succeeded*/) { note_failure("it signalled, but is not declared as blocking"); }

void Invocation::check_finished() const {
  if (failure_) throw RunError(*failure_);
  for (int i = 0; i < block_->output_count; ++i) {
    require<RunError>(block_->outputs[i].type != SUPPLE_NO_TYPE, "it did not set its unbounded output {}", i);
  }
}

}  // namespace supple::runtime

namespace supple {

using runtime::Invocation;

const NodeInfo& Call::node() const { return Invocation::of(*block_).node().node; }

Tensor Call::input(int index) const {
  runtime::check_index("input", index, input_count());
  const std::shared_ptr<const void> owner = Invocation::of(*block_).owner_of_input(index);
  return runtime::from_c(*block_, block_->inputs[index], owner);
}

Tensor Call::output(int index) const {
  runtime::check_index("output", index, output_count());
  return runtime::from_c(*block_, block_->outputs[index]);
}

Tensor Call::set_output(int index, DataType type, const Tensor::Shape& shape) const {
  return runtime::from_c(*block_, Invocation::of(*block_).set_output(index, type, shape));
}

void Call::parallel(std::int64_t count, const std::function<void(std::int64_t)>& task) const {
  Invocation::of(*block_).parallel(count, task);
}

void Call::signal(const std::optional<std::string>& failure) const {
  if (failure) Invocation::of(*block_).note_failure(*failure);
  Invocation::of(*block_).signal(!failure);
}

}  // namespace supple

#include "runtime/blocking_call.hpp"

#include "base/error.hpp"
#include "runtime/executor.hpp"

namespace supple::runtime {

BlockingCall::BlockingCall(const Ports& ports, Device& device)
    : Invocation(*ports.node), kept_node_(ports.node->shared_from_this()) {
  if (runs_on_gpu(node_.op)) gpu_ = device.gpu();
  allocate_ = device.lasting_allocator(gpu_ != Tensor::host);
  for (const Port& port : ports.outputs) {
    const Tensor::Shape shape(port.shape.begin(), port.shape.end());
    outputs_.push_back(port.sizing <= Sizing::bounded ? allocate(*port.type, shape) : Tensor());
    declared_.push_back({port.type, port.sizing, shape});
  }
  if (ports.workspace_bytes > 0) workspace_ = allocate_(ports.workspace_bytes);
}

std::shared_ptr<BlockingCall> BlockingCall::start(const Ports& ports, std::span<const supple_tensor> inputs,
                                                  Executor& executor,
                                                  const std::function<void(supple::Call)>& work) {
  auto call = std::make_shared<BlockingCall>(ports, executor.device());
  call->inputs_.resize(inputs.size());
  call->tensors_.reserve(inputs.size() + call->outputs_.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& [data, bytes, shape, rank, type] = inputs[i];
    if (type != SUPPLE_NO_TYPE &&
        !ports.inputs[static_cast<int64_t>(i)].address) {  // Only its shape is wanted.
      call->inputs_[i] = Tensor(static_cast<DataType>(type), {shape, shape + rank}, nullptr);
    } else if (type != SUPPLE_NO_TYPE) {
      call->inputs_[i] = call->allocate(static_cast<DataType>(type), {shape, shape + rank});
      executor.stream().fetch(call->inputs_[i], static_cast<const std::byte*>(data));
    }
    call->tensors_.push_back(to_c(call->inputs_[i]));
  }
  if (call->gpu_ != Tensor::host) executor.stream().synchronize();  // It may use them from any stream.
  for (const Tensor& output : call->outputs_) call->tensors_.push_back(to_c(output));

  const std::span tensors(call->tensors_);
  call->own_block_ = make_block(*ports.node, tensors.first(inputs.size()), tensors.subspan(inputs.size()),
                                ports.workspace_bytes);
  call->own_block_.workspace = call->workspace_.get();
  call->attach(call->own_block_, executor, ports);
  call->start_ = Clock::now();
  call->self_ = call;
  try {
    call->guarded(work);
  } catch (...) {
    call->end();
    throw;
  }
  if (!ports.node->op.blocking) call->end();
  return call;
}

std::vector<Tensor> BlockingCall::wait(Executor& executor) {
  using Seconds = std::chrono::duration<double>;
  constexpr double longest_sleep = 0.01;
  const std::optional<double> timeout = node_.op.timeout;
  for (std::unique_lock lock(mutex_);;) {
    const bool has_ended = self_ == nullptr;
    const double elapsed = Seconds((has_ended ? end_ : Clock::now()) - start_).count();
    if (timeout && elapsed > *timeout)
      fail<DeadlineError>("it did not finish within its timeout of {} s", *timeout);
    if (has_ended) break;
    const Seconds sleep(timeout ? std::min(*timeout - elapsed, longest_sleep) : longest_sleep);
    if (signalled_.wait_for(lock, sleep) == std::cv_status::no_timeout) continue;
    lock.unlock();
    executor.poll();
    lock.lock();
  }
  check_finished();
  // Work on these may still be queued, so they must be let go by this thread and not by the one that
  // signalled.
  inputs_.clear();
  workspace_.reset();
  return std::move(outputs_);
}

void BlockingCall::signal(bool succeeded) {
  if (!node_.op.blocking) return Invocation::signal(succeeded);
  if (!succeeded) note_failure("it signalled a failure");
  end();
}

void BlockingCall::end() {
  std::shared_ptr<BlockingCall> last;  // May hold the only reference, so it goes after the lock.
  const std::lock_guard lock(mutex_);
  last.swap(self_);
  end_ = Clock::now();
  signalled_.notify_one();
}

Tensor BlockingCall::allocate(DataType type, Tensor::Shape shape) const {
  Memory memory = allocate_(element_count(shape, type) * size_of(type));
  void* data = memory.get();
  return {type, std::move(shape), data, std::move(memory), gpu_};
}

std::shared_ptr<const void> BlockingCall::owner_of_input(int index) const {
  return tensors_[index].data == inputs_[index].data() ? inputs_[index].owner() : nullptr;
}

Invocation::Allowance BlockingCall::allowance(int index) const {
  return {declared_[index].type, declared_[index].sizing, declared_[index].shape};
}

supple_tensor BlockingCall::place(int index, DataType type, std::span<const int64_t> shape,
                                  int64_t /*bytes*/) {
  Tensor& output = outputs_[index];
  const Tensor::Shape sizes(shape.begin(), shape.end());
  output = declared_[index].sizing == Sizing::bounded
               ? Tensor(type, sizes, output.data(), output.owner(), gpu_)
               : allocate(type, sizes);
  return to_c(output);
}

}  // namespace supple::runtime

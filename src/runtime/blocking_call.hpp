#pragma once

#include <chrono>
#include <condition_variable>

#include "runtime/invocation.hpp"

namespace supple::runtime {

class Executor;

/// A blocking operator under way. All that it touches is its own and lives until it signals, so the run may
/// give up on it, and a late write harms nothing. An operator on the host is called so too, by a model on a
/// GPU.
class BlockingCall final : public Invocation {
 public:
  /// Copies the inputs, and calls `work`. That ends the call, unless the operator blocks.
  static std::shared_ptr<BlockingCall> start(const Ports& ports, std::span<const supple_tensor> inputs,
                                             Executor& executor,
                                             const std::function<void(supple::Call)>& work);

  /// Returns the outputs once the operator has signalled. Throws its failure, or whatever stops the run
  /// first.
  std::vector<Tensor> wait(Executor& executor);

  BlockingCall(const Ports& ports, Device& device);

 private:
  using Clock = std::chrono::steady_clock;

  struct Declared {
    std::optional<DataType> type;
    Sizing sizing{};
    Tensor::Shape shape;
  };

  Tensor allocate(DataType type, Tensor::Shape shape) const;
  std::shared_ptr<const void> owner_of_input(int index) const override;
  void signal(bool succeeded) override;
  void end();
  Allowance allowance(int index) const override;
  supple_tensor place(int index, DataType type, std::span<const int64_t> shape, int64_t bytes) override;

  supple_call own_block_{};
  std::shared_ptr<const CustomNode> kept_node_;
  std::function<Memory(int64_t bytes)> allocate_;  // Outlives the device.
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<Declared> declared_;
  std::vector<supple_tensor> tensors_;
  Memory workspace_;

  std::mutex mutex_;
  std::condition_variable signalled_;
  std::shared_ptr<BlockingCall> self_;  // Until the signal.
  Clock::time_point start_;
  Clock::time_point end_;
};

}  // namespace supple::runtime

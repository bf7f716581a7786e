#pragma once

#include <supple/error.hpp>

#include "runtime/custom_kernels.hpp"

namespace supple::runtime {

/// The runtime's side of one `supple_call`.
class Invocation {
 public:
  /// What a declaration allows an output to be.
  struct Allowance {
    std::optional<DataType> type;
    Sizing sizing{};
    std::span<const int64_t> shape;
  };

  explicit Invocation(const CustomNode& node) : node_(node) {}
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;
  virtual ~Invocation() = default;

  static Invocation& of(const supple_call& block) { return *static_cast<Invocation*>(block.internal); }

  /// A block for these tensors, whose other fields are left for each run to fill.
  static supple_call make_block(const CustomNode& node, std::span<const supple_tensor> inputs,
                                std::span<const supple_tensor> outputs, int64_t workspace_bytes);

  const CustomNode& node() const { return node_; }

  int64_t inline_bytes() const { return block_->inline_bytes; }

  /// Checks the shape against the declaration, and then places the output.
  const supple_tensor& set_output(int index, DataType type, std::span<const int64_t> shape);

  /// Keeps the first reason for a failure, which C code cannot throw.
  void note_failure(std::string message);
  /// Throws the first reason, which is this one if there is no other.
  [[noreturn]] void throw_failure(std::string message);

  /// Where the elements at `data` are, which belong to one of the call's tensors.
  int gpu_of(const void* data) const;
  const int64_t* device_shape(const supple_tensor& tensor);
  void parallel(int64_t count, const std::function<void(int64_t)>& task);

  virtual std::shared_ptr<const void> owner_of_input(int /*index*/) const { return nullptr; }
  virtual void signal(bool succeeded);

 protected:
  /// Fills in what changes from run to run, given the tensors' addresses.
  void attach(supple_call& block, Executor& executor, const Ports& ports);

  virtual Allowance allowance(int index) const = 0;
  /// Gives the output this type and shape, and memory unless it has enough.
  virtual supple_tensor place(int index, DataType type, std::span<const int64_t> shape, int64_t bytes) = 0;

  /// Calls the application, and turns whatever went wrong into a `RunError`.
  template <class Work>
  void guarded(const Work& work) {
    try {
      work(supple::Call(*block_));
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      throw RunError(error.what());
    }
  }

  /// Throws for a noted failure, or an unbounded output that never got its memory.
  void check_finished() const;

  const CustomNode& node_;
  int gpu_ = Tensor::host;

 private:
  void pack_inline_inputs(Executor& executor, const Ports& ports);

  supple_call* block_ = nullptr;
  Executor* waiting_ = nullptr;  // The executor, if it waits for the call to return.
  std::vector<Memory> device_shapes_;
  std::optional<std::string> failure_;
};

/// Throws `RunError` unless `index` is below `count`.
void check_index(const char* role, int index, int count);

}  // namespace supple::runtime

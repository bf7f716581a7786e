#pragma once

#include <supple/model.hpp>

#include "api/repairs.hpp"
#include "base/mutex.hpp"
#include "onnx/expand.hpp"
#include "passes/float_status.hpp"
#include "runtime/executor.hpp"

namespace supple::api {

/// Pairs of an input and the output that replaces it, by position.
using Carried = std::vector<std::pair<int, int>>;

/// Takes parts of one model from its source to programs. Thread-safe; it outlives the functions that it
/// makes.
class Compiler final : public ir::Host {
 public:
  Compiler(const onnx::SourceModel& source, const LoadOptions& options, const Allocator& allocator,
           runtime::Device& device);

  /// A function that lowers its variants as calls need them.
  std::shared_ptr<runtime::Function> make_function(onnx::Part part, Carried carried,
                                                   passes::Scrutiny scrutiny);

  /// Gives `function` its variant for the usual case, unless that depends on a call. Throws what is wrong
  /// with the model whatever its inputs are.
  void lower_ahead(const onnx::Part& part, const Carried& carried, passes::Scrutiny scrutiny,
                   runtime::Function& function, bool is_loading);

  std::string inspect(const onnx::Part& part, Stage stage, bool dot, std::span<const Tensor> examples);

  bool checks_floats() const { return checks_floats_; }
  /// How a run first looks at its floats, if it does. After an alarm it is repeated for blame.
  passes::Scrutiny usual_scrutiny() const { return usual_scrutiny_; }
  Repairs& repairs() { return repairs_; }
  int64_t variants_lowered() const { return variants_lowered_; }

 private:
  std::vector<Tensor> evaluate(std::span<const ir::Value> values) override;
  std::shared_ptr<Weight> intern(const Tensor& tensor) override;

  void expand(const onnx::Part& part, std::span<const Tensor> examples, ir::Module& module) const;
  void simplify(ir::Module& module, passes::Scrutiny scrutiny);
  std::shared_ptr<const runtime::Program> to_program(ir::Module& module, const Carried& carried,
                                                     passes::Scrutiny scrutiny);

  const onnx::SourceModel& source_;
  const LoadOptions& options_;
  Allocator allocator_;
  runtime::Device& device_;
  std::unique_ptr<runtime::Device> host_;  // Folds constants, if `device_` is not the host.
  bool checks_floats_;
  passes::Scrutiny usual_scrutiny_ = passes::Scrutiny::blame;
  std::map<onnx::ValueId, std::string> last_position_;  // The outputs, with their names.
  Repairs repairs_;
  std::atomic<int64_t> variants_lowered_{0};
  std::shared_ptr<const runtime::Program>
      provisional_;  // Holds its packed weights for the first real variant.

  Mutex interned_mutex_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<Weight>> interned_;
  std::size_t next_sweep_ = 1024;
};

}  // namespace supple::api

#include "api/compiler.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "api/devices.hpp"
#include "base/error.hpp"
#include "ir/print.hpp"
#include "lower/lower.hpp"
#include "passes/float_status.hpp"
#include "passes/pipeline.hpp"
#include "passes/precision.hpp"

namespace supple::api {
namespace {

using Outlook = ir::Module::Outlook;

// Past this many variants, an If stays an If, so that independent conditions cannot multiply them.
constexpr int variants_that_follow_branches = 8;

bool has_ranks(const onnx::Part& part) {
  return std::ranges::all_of(part.input_infos, [](const TensorInfo& info) { return info.shape.has_value(); });
}

std::string describe(std::span<const Tensor> examples) {
  std::string text;
  for (const Tensor& example : examples)
    text += fmt::format(" {}{}", example.type(), to_string(example.shape()));
  return text;
}

}  // namespace

Compiler::Compiler(const onnx::SourceModel& source, const LoadOptions& options, const Allocator& allocator,
                   runtime::Device& device)
    : source_(source), options_(options), allocator_(allocator), device_(device) {
  if (!device.shares_host_memory()) host_ = make_device({.threads = options.threads}, allocator);
  require<InputError>(options.optimize || !options.skip_padding,
                      "skip_padding is an optimization, so optimize cannot be off");
  if (options.precision) parse_precision(name_of(*options.precision));
  const auto& nodes = source.graphs[0].nodes;
  const bool uses_status = std::ranges::contains(nodes, ops::Effect::barrier, &onnx::SourceNode::effect);
  checks_floats_ = options.check_floats.value_or(uses_status || is_reduced(options.precision));
  require<InputError>(checks_floats_ || !uses_status,
                      "the graph uses the float status, so check_floats cannot be off");
  // On a GPU the launches that assign blame would double a small model's time. Effects cannot be repeated.
  const auto is_pure = [](const onnx::SourceNode& node) { return node.effect == ops::Effect::none; };
  if (checks_floats_ && !device.shares_host_memory() && std::ranges::all_of(nodes, is_pure))
    usual_scrutiny_ = passes::Scrutiny::screen;
  for (const std::string& name : options.last_position) {
    const auto output = std::ranges::find(source.outputs, name, &TensorInfo::name);
    require<InputError>(output != source.outputs.end(), "last_position names {}, which is not an output",
                        quote(name));
    last_position_[source.graphs[0].outputs[output - source.outputs.begin()]] = name;
  }
}

std::shared_ptr<runtime::Function> Compiler::make_function(onnx::Part part, Carried carried,
                                                           passes::Scrutiny scrutiny) {
  return std::make_shared<runtime::Function>([this, part = std::move(part), carried = std::move(carried),
                                              scrutiny](std::span<const Tensor> examples, int earlier) {
    if (options_.log) options_.log("lowering a variant for" + describe(examples));
    try {
      ir::Module module(*this, earlier < variants_that_follow_branches ? Outlook::example : Outlook::general);
      expand(part, examples, module);
      simplify(module, scrutiny);
      return to_program(module, carried, scrutiny);
    } catch (const ModelError& error) {
      throw RunError(error.what());  // The model loaded, so it is these inputs that it cannot take.
    }
  });
}

void Compiler::lower_ahead(const onnx::Part& part, const Carried& carried, passes::Scrutiny scrutiny,
                           runtime::Function& function, bool is_loading) {
  if (!has_ranks(part)) return;
  // An error may be the fault of an assumption, so only one that remains without any is the model's.
  for (const Outlook outlook : {Outlook::load, Outlook::certain}) {
    ir::Module module(*this, outlook);
    try {
      expand(part, {}, module);
      if (outlook == Outlook::certain || (module.wants_example() && !is_loading)) return;
      simplify(module, scrutiny);
      auto program = to_program(module, carried, scrutiny);
      if (module.wants_example()) {
        provisional_ = std::move(program);
      } else {
        function.add(std::move(program));
      }
      return;
    } catch (const ModelError&) {
      if (!is_loading) return;  // The call will say what is wrong.
      if (module.guards().empty()) throw;
    }
  }
}

std::string Compiler::inspect(const onnx::Part& part, Stage stage, bool dot,
                              std::span<const Tensor> examples) {
  require<InputError>(!examples.empty() || has_ranks(part),
                      "an input has no declared rank, so examples are needed");
  require<InputError>(!dot || stage != Stage::program, "only the imported and optimized graphs can be drawn");
  ir::Module module(*this, examples.empty() ? Outlook::load : Outlook::example);
  expand(part, examples, module);
  if (stage != Stage::imported) simplify(module, usual_scrutiny_);
  if (stage == Stage::program) return to_text(*to_program(module, {}, usual_scrutiny_));
  return dot ? to_dot(module) : to_text(module);
}

void Compiler::expand(const onnx::Part& part, std::span<const Tensor> examples, ir::Module& module) const {
  onnx::expand(source_, part, examples, module);
  for (std::size_t i = 0; i < module.graph().outputs.size(); ++i) {
    const auto cut = last_position_.find(part.schedule->outputs[i]);
    const ir::Value output = module.graph().outputs[i];
    // What is left to a Resume is cut when that is lowered.
    if (cut == last_position_.end() || output.as<ir::Resume>() != nullptr) continue;
    require<InputError>(!output.opaque() && output.rank() >= 2,
                        "last_position names the output {}, which needs a fixed rank of at least 2",
                        quote(cut->second));
    passes::keep_last_position(module, i);
  }
}

void Compiler::simplify(ir::Module& module, passes::Scrutiny scrutiny) {
  passes::remove_dead_code(module);
  const passes::Exemptions exemptions =
      checks_floats_ ? passes::find_exemptions(module) : passes::Exemptions();
  if (options_.precision) passes::widen_halves(module);
  // A GPU would have to stop for the host to count the tokens, which only large batches repay.
  const passes::Padding padding = options_.skip_padding          ? passes::Padding::zeroed
                                  : device_.shares_host_memory() ? passes::Padding::skipped
                                                                 : passes::Padding::computed;
  if (options_.optimize)
    passes::optimize(
        module, [&](std::string_view name) { return device_.kernels().has(name); }, padding);
  if (is_reduced(options_.precision)) {
    const std::set<math::Origin> overflowed = repairs_.overflowed();
    repairs_.add_widened(passes::store_narrow(module, *options_.precision, [&](std::string_view label) {
      return overflowed.contains(ir::token_of(label));
    }));
  }
  if (checks_floats_) passes::watch_floats(module, exemptions, scrutiny);
}

std::shared_ptr<const runtime::Program> Compiler::to_program(ir::Module& module, const Carried& carried,
                                                             passes::Scrutiny scrutiny) {
  const auto resume = [this, scrutiny](const ir::Resume& op) {
    return make_function(std::any_cast<onnx::Part>(op.rest), {}, scrutiny);
  };
  auto program = lower::lower(module, device_, {carried, resume});
  ++variants_lowered_;
  return program;
}

std::vector<Tensor> Compiler::evaluate(std::span<const ir::Value> values) try {
  if (values.empty()) return {};
  runtime::Device& host = host_ ? *host_ : device_;
  runtime::Function function(nullptr);
  function.add(lower::lower_constants(values, host));
  std::vector<runtime::Slot> slots(values.size());
  std::vector<runtime::Slot*> outputs;
  for (runtime::Slot& slot : slots) outputs.push_back(&slot);
  runtime::PlanningTotals totals;
  runtime::CallSite site;
  runtime::Executor executor(host, totals, 0);
  executor.run(function, site, {}, outputs, {});

  std::vector<Tensor> tensors;
  for (runtime::Slot& slot : slots) tensors.push_back(slot.to_host(host, executor.stream()));
  return tensors;
} catch (const RunError& error) {
  throw ModelError(error.what());  // No input can mend it, though a branch that is not taken may hide it.
}

std::shared_ptr<Weight> Compiler::intern(const Tensor& tensor) {
  const int64_t bytes = tensor.size_in_bytes();
  const XXH128_hash_t hash = XXH3_128bits(bytes > 0 ? tensor.data() : "", bytes);
  const std::lock_guard lock(interned_mutex_);
  if (interned_.size() >= next_sweep_) {
    std::erase_if(interned_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * interned_.size() + 1024;
  }
  std::weak_ptr<Weight>& entry = interned_[{hash.high64, hash.low64}];
  if (auto known = entry.lock()) return known;
  const Memory memory = allocator_.allocate(bytes);
  std::copy_n(static_cast<const std::byte*>(tensor.data()), bytes, memory.get());
  auto weight = std::make_shared<Weight>(memory, bytes, allocator_);
  entry = weight;
  return weight;
}

}  // namespace supple::api

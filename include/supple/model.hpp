#pragma once

#include <filesystem>
#include <memory_resource>

#include <supple/context.hpp>
#include <supple/devices.hpp>
#include <supple/operator.hpp>
#include <supple/signature.hpp>
#include <supple/subscribers.hpp>

#pragma GCC visibility push(default)
namespace supple {

struct LoadOptions {
  /// One of `devices()`, or "cuda" for the first GPU.
  std::string device = "cpu";
  /// 0 means as many as the process may use.
  int threads = 0;
  /// False turns off all fusion and rewriting, for comparison.
  bool optimize = true;
  /// False stops kernels from fetching weights ahead of their use, for comparison.
  bool prefetch = true;
  /// float16 or bfloat16 stores weights and activations so, and moves the nodes that overflow back to
  /// float32. float32 widens a 16-bit model. By default, each value has the type that the file gives it.
  std::optional<DataType> precision;
  /// Leaves out the tokens that an attention mask hides even where an output could tell: such an output is
  /// then zero at their positions. By default they are left out only where none can.
  bool skip_padding = false;
  /// Outputs, each `[batch, sequence, ...]`, of which only the last position is wanted. That axis gets
  /// size 1.
  std::vector<std::string> last_position;
  /// Whether to keep the float status. By default, if `precision` is reduced or the graph reads the status.
  std::optional<bool> check_floats;
  /// For the random operators that have no seed of their own; random by default. With the same one, the same
  /// calls on contexts made in the same order draw the same numbers.
  std::optional<std::uint64_t> seed;
  /// In bytes, for all models of the process together. 0 means the machine's or container's memory.
  /// With a GPU, it is that GPU's memory that is limited.
  std::int64_t memory_limit = 0;
  /// Gives the memory of weights, workspaces and outputs. It must be thread-safe, and outlive all of them.
  std::pmr::memory_resource* allocator = nullptr;
  /// Told whenever a call makes the model lower a new variant, and of each contest between a GPU kernel and a
  /// library's. Any thread may call it.
  std::function<void(std::string_view message)> log;
  /// A folder, in which a kernel that fails leaves its arguments and inputs.
  std::filesystem::path failure_dump;

  /// Shared libraries written against <supple/plugin.h>. A model's file can never name one.
  std::vector<std::filesystem::path> plugins;
  /// By "domain::Name", or "Name" in the default domain. These replace Supple's own.
  std::map<std::string, Operator> operators;
  std::map<std::string, Condition> conditions;
  /// Asked at load about each node that would otherwise be unsupported.
  std::function<std::optional<Operator>(const NodeInfo&)> fallback;
};

enum class Stage : std::uint8_t { imported, optimized, program };

/// Totals since the model was loaded, over all its contexts.
struct Statistics {
  std::int64_t variants_lowered = 0;
  std::int64_t plans_built = 0;
  std::int64_t launches_planned = 0;
  double planning_seconds = 0;
};

/// A loaded ONNX model. Any number of threads may use it at once, and copies are handles to the same one.
class Model {
 public:
  /// Once this returns, the file and the bytes are no longer needed.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});
  static Model load(std::span<const std::byte> bytes, const LoadOptions& options = {});

  /// The inputs that must be fed.
  const std::vector<TensorInfo>& inputs() const;
  /// The inputs that have an initializer, which feeding them overrides.
  const std::vector<TensorInfo>& optional_inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const std::map<std::string, std::string>& metadata() const;

  /// Gives the outputs in the graph's order, each with memory of its own. No input is written or kept.
  /// They are complete, and on the GPU if any input is.
  NamedTensors run(const NamedTensors& inputs, const RunOptions& options = {}) const;

  Context context(const ContextOptions& options = {}) const;

  /// The status of the runs through `run`. Both throw `RunError` unless it is kept: see `check_floats`.
  FloatStatus float_status(bool debug = false) const;
  void clear_float_status(bool debug = false) const;
  /// The names of the nodes that overflows have moved to float32.
  std::vector<std::string> repairs() const;

  [[nodiscard]] Trace trace() const;
  [[nodiscard]] Profile profile() const;
  /// Shows the tensors of each node whose name or operator matches `pattern`, a shell's wildcard pattern,
  /// once the node has run. Such nodes are not fused with their neighbours meanwhile.
  [[nodiscard]] Subscription watch(const std::string& pattern,
                                   std::function<void(const NodeValues&)> show) const;
  /// Likewise, and writes them into `folder` as `.npy` files.
  [[nodiscard]] Dump dump(const std::string& pattern, const std::filesystem::path& folder) const;
  Statistics statistics() const;

  /// What a stage makes of the model, as text, or for the first two in Graphviz's language. Without
  /// `examples`, it shows the variant made at load.
  std::string inspect(Stage stage, bool dot = false, const NamedTensors& examples = {}) const;

  /// Lets go of the weights, which contexts and runs under way keep as long as they need them.
  /// Afterwards only the inputs, outputs and metadata can be asked for.
  void close();

 private:
  struct State;
  explicit Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// "float32", "float16" or "bfloat16". Throws `InputError`.
DataType parse_precision(std::string_view name);

const char* version();

}  // namespace supple
#pragma GCC visibility pop

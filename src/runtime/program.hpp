#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/custom_node.hpp"
#include "runtime/device.hpp"
#include "runtime/size_program.hpp"

namespace supple::runtime {

class Function;

/// An index into a frame's slots, and into the table of bases.
using SlotId = std::int32_t;

/// What a base stands for, in traces.
enum class BaseKind : std::uint8_t { none, weights, workspace, status, input, output, state, pool };

/// A tensor that a launch touches.
struct Use {
  SlotId base = 0;
  Register offset = 0;  ///< Of its buffer, in bytes.
  Register bytes = 0;   ///< Of its buffer.
  bool written = false;

  // How it lies in that buffer, in elements. These are registers of the region's `details`.
  DataType type{};
  Register start = 0;
  std::vector<Register> sizes;
  std::vector<Register> strides;
};

/// Positions in a region's `words`, `size_words` and `pointer_words`.
struct WordCounts {
  int words = 0;
  int sizes = 0;
  int pointers = 0;
};

struct Launch {
  const char* name = nullptr;
  std::vector<std::string_view> nodes;  ///< The labels of the model's nodes that it works for.
  std::string origins;                  ///< The first few of them, for messages.
  std::unique_ptr<Kernel> kernel;
  int parameters = 0;     ///< Where they start among the region's words.
  Register elements = 0;  ///< Of its output. With none, it is left out of the plan.
  Register work = 0;      ///< A rough measure of its length, in bytes touched.
  std::vector<Use> uses;
  bool is_sparse = false;    ///< Whether it reads no more of an input than it writes.
  Register effort = 0;       ///< Operations for each element; a register of the region's `details`.
  int64_t packed_bytes = 0;  ///< Of the constants that the kernel keeps in a form of its own.
  bool touches_status = false;
  bool is_on_host = false;  ///< Whether it takes its tensors from a GPU to the host, or back.
  int late_outputs = 0;     ///< Whose sizes it settles itself, so that they are not among its `uses`.
  WordCounts ends;          ///< Of its part of the region's lists, which follows that of the launch before.
};

/// A constraint of a shape rule. `message` has a `{}` for each detail.
struct Check {
  struct Detail {
    std::vector<Register> sizes;
    bool is_shape = false;
  };
  Register condition = 0;
  std::string origins;
  std::string message;
  std::vector<Detail> details;
};

/// The launches between two decisions of the host.
struct Region {
  /// Gives a slot room for a value that the region makes.
  struct Claim {
    SlotId slot = 0;
    Register bytes = 0;
  };
  /// Tells a slot its value's type and shape, for a later step or the caller.
  struct Label {
    SlotId slot = 0;
    DataType type{};
    std::vector<Register> sizes;
  };

  int id = 0;
  SizeProgram sizes;    ///< The symbols that it loads are the key of a plan.
  SizeProgram details;  ///< What only observers want to know.
  bool replayable = true;
  std::vector<Check> checks;
  std::vector<Claim> claims;
  std::vector<Label> labels;
  Register workspace_bytes = 0;
  int64_t weight_bytes = 0;
  std::vector<Launch> launches;

  /// The launches' parameters. A plan copies them, and fills in what depends on the symbols.
  std::vector<int64_t> words;
  std::vector<std::vector<int64_t>> fixed_arrays;  ///< Those of their arrays that all plans share.
  std::vector<std::pair<int, Register>> size_words;
  std::vector<int> pointer_words;  ///< These point into `words`.
};

struct Step;
using Block = std::vector<Step>;

struct RunRegion {
  int region = 0;
};

/// Binds symbols to the sizes of a slot's value; an axis that it lacks counts as empty.
struct BindSizes {
  SlotId slot = 0;
  std::vector<std::pair<int, int>> axis_and_symbol;
};

/// Binds symbols to the elements of a slot's value, which waits for the device.
struct ReadElements {
  SlotId slot = 0;
  std::vector<int> symbols;
  std::string origins;
};

/// Copies a value whose type and rank only its slot knows.
struct Forward {
  SlotId source = 0;
  SlotId target = 0;
};

struct Branch {
  SizeExpression choice;
  std::vector<Block> blocks;
  std::optional<ReadElements> selector;  ///< Gives the choice, if the host has to know it.
  bool is_steady = false;                ///< Whether its blocks need no help from the host.
};

struct Repeat {
  /// The body reads `current` and writes `next`, and the two swap after each trip.
  struct State {
    SlotId current = 0;
    SlotId next = 0;
  };
  struct Stack {
    SlotId element = 0;
    SlotId stack = 0;
    DataType type{};  ///< This and the shape hold if there are no trips.
    std::vector<int64_t> shape;
  };
  SizeExpression trips;
  SizeExpression continues;
  SlotId counter = 0;
  std::vector<State> states;
  std::vector<Stack> stacks;
  Block body;
  std::string origins;
  std::optional<ReadElements>
      selector;            ///< Follows the body and gives `continues`, if the host has to know it.
  bool is_steady = false;  ///< Whether its body needs no help from the host.
};

/// Calls the part of the model that could not be lowered before this point.
struct Call {
  std::shared_ptr<Function> function;
  int site = 0;  ///< Below `Program::call_count`.
  std::vector<SlotId> inputs;
  std::vector<SlotId> outputs;
};

struct Step {
  std::variant<RunRegion, BindSizes, ReadElements, Forward, Branch, Repeat, Call> action;
};

/// One variant of a model or a part of one, ready to run. Immutable, and shared by all contexts.
struct Program {
  struct Input {
    SlotId slot = 0;
    DataType type{};
    std::vector<int> sizes;     ///< A symbol for each axis, or -1 if its size is fixed.
    std::vector<int> elements;  ///< Symbols, if the program depends on its contents.
    /// For carried state that an output extends in place: along which axis, to what length, and the symbol
    /// for the room along that axis.
    int append_axis = -1;
    SizeExpression appended_length;
    int capacity_symbol = 0;
  };
  struct Output {
    SlotId slot = 0;
    bool appended = false;  ///< Then its slot gets only a shape: the elements are in the input's.
    bool opaque = false;    ///< Its type is whatever the run makes it.
  };

  std::vector<Input> inputs;
  std::vector<Output> outputs;
  SizeExpression guard;  ///< Whether this variant is right for a call.
  Block main;
  std::vector<Region> regions;

  std::vector<std::string> symbol_names;
  std::vector<BaseKind> bases{BaseKind::none, BaseKind::weights, BaseKind::workspace, BaseKind::status};
  bool is_on_gpu = false;
  int call_count = 0;
  int event_count = 0;  ///< Of blocking operators.
  std::vector<std::shared_ptr<const CustomNode>> custom_nodes;
  std::vector<ConstMemory> constants;
  std::vector<std::shared_ptr<Weight>> weights;  ///< Keeps their packed forms for later variants.
};

/// A listing of the steps and launches.
std::string to_text(const Program& program);

}  // namespace supple::runtime

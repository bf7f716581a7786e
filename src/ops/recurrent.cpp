// RNN, GRU and LSTM: one product for the inputs of all steps, then a loop over a cell.

#include "ops/activations.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// An activation with its parameters, and the limit on its argument.
struct Function {
  const Activation* activation = nullptr;
  float alpha = 0;
  float beta = 0;
  std::optional<float> limit;

  Value unlimited(Value x) const { return activation->function(x, alpha, beta); }
  Value operator()(Value x) const { return unlimited(limit ? clip(x, -*limit, *limit) : x); }
};

/// The weights and functions of one direction. Along the last axis of each tensor, the gates lie side by
/// side.
struct Cell {
  Dim hidden;
  Value recurrence;  ///< `[hidden, gates * hidden]`
  Value bias;        ///< That of the recurrence, unless it was added to the inputs' part.
  Value peepholes;
  std::span<const Function> functions;
  bool variant = false;  ///< linear_before_reset for a GRU, input_forget for an LSTM.

  Value gate(Value x, int first, int count = 1) const {
    return slice(x, x.rank() - 1, hidden * first, hidden * count);
  }
};

// A step takes the inputs' part of the gates and the states, and gives the next states, the hidden one first.

Values rnn_step(const Cell& cell, Value input, const Values& states) {
  return {cell.functions[0](matmul(states[0], cell.recurrence) + input)};
}

Values gru_step(const Cell& cell, Value input, const Values& states) {
  const Value h = states[0];
  Value recurrent = matmul(h, cell.gate(cell.recurrence, 0, cell.variant ? 3 : 2));
  if (cell.bias) recurrent = recurrent + cell.bias;
  const Value update = cell.functions[0](cell.gate(recurrent, 0) + cell.gate(input, 0));
  const Value reset = cell.functions[0](cell.gate(recurrent, 1) + cell.gate(input, 1));
  const Value kept =
      cell.variant ? reset * cell.gate(recurrent, 2) : matmul(reset * h, cell.gate(cell.recurrence, 2));
  return {(1 - update) * cell.functions[1](kept + cell.gate(input, 2)) + update * h};
}

Values lstm_step(const Cell& cell, Value input, const Values& states) {
  const Value gates = matmul(states[0], cell.recurrence) + input;
  const auto opening = [&](int index, Value memory) {
    const Value x = cell.gate(gates, index);
    return cell.functions[0](cell.peepholes ? x + cell.gate(cell.peepholes, index) * memory : x);
  };
  const Value admitted = opening(0, states[1]);
  const Value kept = cell.variant ? 1 - admitted : opening(2, states[1]);
  const Value memory = kept * states[1] + admitted * cell.functions[1](cell.gate(gates, 3));
  return {opening(1, memory) * cell.functions[2].unlimited(memory), memory};
}

struct Kind {
  const char* name;
  int gates;
  int states;
  std::vector<std::string> activations;
  const char* variant;  ///< The attribute behind `Cell::variant`.
  Values (*step)(const Cell& cell, Value input, const Values& states);
};

/// The inputs, checked, in the type that is computed in, with time before batch. Absent ones are null.
struct Inputs {
  Value x;
  Value weights;
  Value recurrence;
  Value bias;
  Value lengths;  ///< `[batch, 1]`
  Values states;  ///< Zeros where absent.
  Value peepholes;
};

class Layer {
 public:
  Layer(Kind kind, Attributes& attributes)
      : kind_(std::move(kind)),
        direction_(
            static_cast<Direction>(attributes.choice("direction", {"forward", "reverse", "bidirectional"}))),
        hidden_size_(attributes.find<int64_t>("hidden_size")),
        batch_first_(attributes.flag("layout")),
        variant_(kind_.variant != nullptr && attributes.flag(kind_.variant)),
        gives_sequence_(attributes.has_output(0)) {
    require<ModelError>(hidden_size_.value_or(0) >= 0, "hidden_size cannot be negative");
    read_functions(attributes);
  }

  Values operator()(const Call& call) const {
    const Inputs inputs = read_inputs(call);
    std::vector<Values> parts(1 + kind_.states);
    for (int direction = 0; direction < directions(); ++direction) {
      const Values results = run(inputs, direction);
      if (gives_sequence_) parts[0].push_back(unsqueeze(results.back(), 1));
      for (int i = 0; i < kind_.states; ++i) parts[1 + i].push_back(unsqueeze(results[i], 0));
    }
    Values outputs(parts.size());
    for (std::size_t i = gives_sequence_ ? 0 : 1; i < parts.size(); ++i) {
      const Value y = cast(concat(parts[i], i == 0 ? 1 : 0), call[0].type());
      outputs[i] = batch_first_ ? move_axis(y, y.rank() - 2, 0) : y;
    }
    return outputs;
  }

 private:
  enum class Direction : std::uint8_t { forward, reverse, both };

  int directions() const { return direction_ == Direction::both ? 2 : 1; }

  void read_functions(Attributes& attributes) {
    const auto names = attributes.find<std::vector<std::string>>("activations");
    const std::size_t count = kind_.activations.size() * directions();
    // Names for a second direction may follow, as they do in RNN's default.
    if (names && names->size() != count && names->size() != 2 * kind_.activations.size()) {
      fail<ModelError>("activations has {} entries, but needs {}", names->size(), count);
    }
    const auto parameters = [&](const char* name) {
      return [values = attributes.find<std::vector<float>>(name).value_or(std::vector<float>()),
              next = std::size_t{0}](Activation::Parameter parameter) mutable {
        return parameter.name != nullptr && next < values.size() ? values[next++] : parameter.fallback;
      };
    };
    auto next_alpha = parameters("activation_alpha");
    auto next_beta = parameters("activation_beta");
    const auto limit = attributes.find<float>("clip");
    require<ModelError>(limit.value_or(0) >= 0, "clip cannot be negative");
    for (std::size_t i = 0; i < count; ++i) {
      const Activation& activation =
          find_activation(names ? (*names)[i] : kind_.activations[i % kind_.activations.size()]);
      functions_.push_back({&activation, next_alpha(activation.alpha), next_beta(activation.beta), limit});
    }
  }

  Inputs read_inputs(const Call& call) const {
    const auto time_first = [&](Value x) { return batch_first_ ? move_axis(x, 1, 0) : x; };
    const auto input = [&](int index, const char* name, const Shape& shape) {
      require_type(call[index], call[0].type(), name);
      return call[index] ? widen(with_shape(call[index], shape, name)) : Value();
    };
    require_rank(call[0], 3, "X");
    require_rank(call[2], 3, "R");
    const Value x = time_first(widen_floats(call[0]));
    const Dim batch = x.size(1);
    const Dim hidden = hidden_size_ ? Dim(*hidden_size_) : call[2].size(2);
    const Dim width = hidden * kind_.gates;
    require_rank(call[1], 3, "W");
    Inputs inputs{.x = x,
                  .weights = input(1, "W", {directions(), width, call[1].size(2)}),
                  .recurrence = input(2, "R", {directions(), width, hidden}),
                  .bias = input(3, "B", {directions(), 2 * width}),
                  .peepholes = input(7, "P", {directions(), 3 * hidden})};
    if (call[4]) {
      require_within(call[4], 0, x.size(0), "sequence_lens");
      inputs.lengths = unsqueeze(cast(with_shape(call[4], {batch}, "sequence_lens"), DataType::int64), 1);
    }
    for (int i = 0; i < kind_.states; ++i) {
      const Shape shape =
          batch_first_ ? Shape{batch, directions(), hidden} : Shape{directions(), batch, hidden};
      const Value state = input(5 + i, i == 0 ? "initial_h" : "initial_c", shape);
      inputs.states.push_back(time_first(state ? state : filled(call.module, x.type(), 0, shape)));
    }
    return inputs;
  }

  /// The last states of one direction, then the hidden states of all steps if they are wanted.
  Values run(const Inputs& inputs, int direction) const {
    Module& module = inputs.x.module();
    const auto own = [&](Value x) { return x ? squeeze(slice(x, 0, direction, 1), 0) : x; };
    const std::size_t functions = kind_.activations.size();
    Cell cell{.hidden = inputs.recurrence.size(2),
              .recurrence = transpose_matrices(own(inputs.recurrence)),
              .peepholes = own(inputs.peepholes),
              .functions = std::span(functions_).subspan(direction * functions, functions),
              .variant = variant_};
    Value projected = matmul(inputs.x, transpose_matrices(own(inputs.weights)));
    if (inputs.bias) {
      const Value of_inputs = cell.gate(own(inputs.bias), 0, kind_.gates);
      const Value of_recurrence = cell.gate(own(inputs.bias), kind_.gates, kind_.gates);
      if (kind_.step == gru_step && variant_) cell.bias = of_recurrence;
      projected = projected + (cell.bias ? of_inputs : of_inputs + of_recurrence);
    }

    const Dim length = inputs.x.size(0);
    const bool backwards = direction == 1 || direction_ == Direction::reverse;
    const auto trip = [&](Value count, const Values& states) {
      const Value time = backwards ? number(module, length - 1) - count : count;
      Values next = kind_.step(cell, take(projected, time, 0), states);
      Value output = next[0];
      if (inputs.lengths) {
        // Past its own length, a sequence keeps its states and gives zeros.
        const Value active = is_less(time, inputs.lengths);
        output = where(active, output, 0);
        for (int i = 0; i < kind_.states; ++i) next[i] = where(active, next[i], states[i]);
      }
      return Trip{next, gives_sequence_ ? Values{output} : Values()};
    };
    Values states;
    for (const Value state : inputs.states) states.push_back(own(state));
    Values results = for_each_step(module, length, states, trip);
    if (gives_sequence_ && backwards) results.back() = reverse(results.back(), 0);
    return results;
  }

  Kind kind_;
  Direction direction_;
  std::optional<int64_t> hidden_size_;
  bool batch_first_;
  bool variant_;
  bool gives_sequence_;
  std::vector<Function> functions_;
};

}  // namespace

void add_recurrent(Registry& ops) {
  const Kind kinds[] = {
      {"RNN", 1, 1, {"Tanh"}, nullptr, rnn_step},
      {"GRU", 3, 1, {"Sigmoid", "Tanh"}, "linear_before_reset", gru_step},
      {"LSTM", 4, 2, {"Sigmoid", "Tanh", "Tanh"}, "input_forget", lstm_step},
  };
  for (const Kind& kind : kinds) {
    ops.add(kind.name, {.inputs = 3, .optional = kind.states == 2 ? 5 : 3, .outputs = 1 + kind.states},
            [kind](Attributes& attributes) -> Expansion { return Layer(kind, attributes); });
  }
}

}  // namespace supple::ops

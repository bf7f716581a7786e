#include "api/session.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace supple::api {
namespace {

using runtime::Slot;

constexpr int64_t runs_between_trims = 256;

bool overlap(const Tensor& a, const Tensor& b) {
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<std::intptr_t>(tensor.data()); };
  return start(a) < start(b) + b.size_in_bytes() && start(b) < start(a) + a.size_in_bytes();
}

/// Whether an output leaves its state as it was.
bool is_dummy(const Slot& output) { return output.size_in_bytes() == 0 && !is_container(output.type); }

int position(const std::vector<int>& list, int value) {
  return static_cast<int>(std::ranges::find(list, value) - list.begin());
}

}  // namespace

Session::Session(std::shared_ptr<Engine> engine, std::vector<State> states)
    : engine_(std::move(engine)),
      device_(engine_->device()),
      executor_(device_, engine_->planning(), engine_->new_stream_id()),
      states_(std::move(states)),
      state_of_input_(engine_->input_count()),
      state_of_output_(engine_->source().outputs.size()),
      fed_(state_of_input_.size()),
      is_fed_(fed_.size()),
      objects_(device_.host_allocator()),
      made_(state_of_output_.size()) {
  for (State& state : states_) state_of_input_[state.input] = state_of_output_[state.output] = &state;
}

NamedTensors Session::run(const NamedTensors& inputs, const RunOptions& options,
                          const std::atomic<bool>* cancelled) {
  const ObjectStore::Run objects(objects_);
  const auto on_exit = [](Session* self) { self->release(); };
  const std::unique_ptr<Session, decltype(on_exit)> guard(this, on_exit);
  require<InputError>(options.timeout.value_or(0) >= 0, "the timeout must not be negative");
  if (!device_.shares_host_memory()) follow_caller(inputs, options);
  gather_inputs(inputs);
  gather_outputs(inputs, options);
  executor_.start_step(engine_->seed(), runs_);
  const std::shared_ptr<const Subscribers> subscribers = engine_->subscribers()->current();
  runtime::Supervision supervision{
      options.timeout, cancelled, options.poll ? &options.poll : nullptr, {}, engine_->failure_dump()};
  if (subscribers) {
    supervision.observers = subscribers->observers;
    request_.watchers = subscribers->watchers;
  }
  const runtime::Program& program = keeps_status() ? execute_checked(supervision) : execute(supervision);
  NamedTensors outputs = collect(program);
  commit(program);
  return outputs;
}

const runtime::Program& Session::execute(const runtime::Supervision& supervision) {
  Entry& chosen = entry();
  return executor_.run(*chosen.function, chosen.site, input_slots_, output_slots_, supervision);
}

/// Gives null if the run is still to be done for blame. Where alarms keep coming, few runs are done twice.
const runtime::Program* Session::execute_screened(const runtime::Supervision& supervision) {
  constexpr int most_doublings = 8;
  request_.scrutiny = engine_->compiler().usual_scrutiny();
  if (request_.scrutiny != passes::Scrutiny::screen || runs_ < next_screened_run_ ||
      !request_.watchers.empty())
    return nullptr;
  try {
    const runtime::Program& program = execute(supervision);
    if (!executor_.stream().take_alarm()) {
      alarms_in_a_row_ = 0;
      return &program;
    }
  } catch (const RunError&) {  // An infinity may have become an index or a size.
    if (!executor_.stream().take_alarm()) throw;
  }
  next_screened_run_ = runs_ + (int64_t{1} << alarms_in_a_row_);
  alarms_in_a_row_ = std::min(alarms_in_a_row_ + 1, most_doublings);
  return nullptr;
}

/// Nothing is committed before a run ends, so one that needs blame or a repair can simply start again.
const runtime::Program& Session::execute_checked(runtime::Supervision supervision) {
  request_.generation = engine_->compiler().repairs().generation();
  const std::function<void()> stop_for_repair = [this] {
    require<RunError>(!needs_repair(), "the run needs a repair");
  };
  if (engine_->repairs_overflows()) supervision.before_effects = &stop_for_repair;
  for (;; next_screened_run_ = 0) {
    if (const runtime::Program* program = execute_screened(supervision)) return *program;
    request_.scrutiny = passes::Scrutiny::blame;
    executor_.write_status(status.device);
    try {
      const runtime::Program& program = execute(supervision);
      if (take_status()) return program;
    } catch (const RunError&) {  // An infinity may have become an index or a size.
      if (take_status()) throw;
    }
    request_.generation = engine_->compiler().repairs().generation();
    if (!executor_.has_had_effects()) continue;
    entry();  // Lowers the repaired program, which stands although this run cannot be repeated.
    fail<RunError>(
        "the run overflowed after an operator that is not pure had run; the model has been repaired, so "
        "retry");
  }
}

bool Session::needs_repair() {
  return engine_->repairs_overflows() &&
         engine_->compiler().repairs().add(executor_.read_faults(), request_.generation, engine_->source());
}

/// Returns false, and leaves the status as it was, if the run has overflowed in a way that can be repaired.
bool Session::take_status() {
  executor_.stream().take_alarm();  // Some kernels raise it whatever the scrutiny.
  math::StickyStatus found = executor_.read_status();
  if (found.fault_count > 0 && needs_repair()) return false;
  const bool is_new_nan = found.nan_came_first && !status.device.nan_came_first;
  found.fault_count = 0;
  status.device = found;
  if (is_new_nan) status.find_holder(*engine_, request_, input_slots_, executor_.stream());
  return true;
}

FloatStatus Session::float_status(bool debug) const {
  engine_->require_status();
  return status.describe(*engine_, debug);
}

void Session::clear_float_status(bool debug) {
  engine_->require_status();
  status.device.clear(debug);
}

void Session::follow_caller(const NamedTensors& inputs, const RunOptions& options) {
  const auto is_on_gpu = [](const NamedTensor& entry) { return !entry.tensor.is_on_host(); };
  leaves_outputs_on_gpu_ = std::ranges::any_of(inputs, is_on_gpu);
  if (options.stream != nullptr || leaves_outputs_on_gpu_ || std::ranges::any_of(options.into, is_on_gpu))
    executor_.stream().wait_for(options.stream);
  // That stream may still be filling an input on the host.
  if (options.stream != nullptr && !std::ranges::all_of(inputs, is_on_gpu)) executor_.stream().synchronize();
}

void Session::gather_inputs(const NamedTensors& inputs) {
  for (int guess = 0; const auto& [name, tensor] : inputs) {
    const int input = engine_->find_input(name, guess);
    guess = input + 1;
    if (is_fed_[input]) fail<InputError>("input {} is given twice", quote(name));
    feed(input, tensor);
  }
  request_.inputs.clear();
  input_slots_.clear();
  for (int input = 0; input < engine_->input_count(); ++input) {
    if (!is_fed_[input] && engine_->source().inputs[input].may_be_none && !engine_->is_optional(input))
      feed(input, {});
    State* state = state_of_input_[input];
    if (is_fed_[input] || (state != nullptr && state->has_value)) {
      request_.inputs.push_back(input);
      input_slots_.push_back(is_fed_[input] ? &fed_[input] : &state->current);
    } else if (!engine_->is_optional(input)) {
      fail<InputError>("input {} is missing", quote(engine_->source().inputs[input].name));
    }
  }
}

void Session::feed(int input, const Tensor& tensor) {
  const bool may_be_none = engine_->source().inputs[input].may_be_none;
  may_be_none ? optionals_.push_back(engine_->admit_optional(input, tensor))
              : engine_->check_input(input, tensor);
  is_fed_[input] = true;
  fed_[input].from_tensor(may_be_none ? optionals_.back() : tensor, device_, executor_.stream());
}

void Session::gather_outputs(const NamedTensors& inputs, const RunOptions& options) {
  results_.clear();
  if (options.outputs) {
    for (const std::string& name : *options.outputs) {
      const int output = engine_->find_output(name);
      if (!std::ranges::contains(results_, output, &Result::output)) results_.push_back({output});
    }
  } else {
    for (const int output : engine_->plain_request().outputs) {
      if (state_of_output_[output] == nullptr) results_.push_back({output});
    }
  }

  request_.outputs.clear();
  for (const Result& result : results_) {
    if (state_of_output_[result.output] == nullptr) request_.outputs.push_back(result.output);
  }
  for (const State& state : states_) request_.outputs.push_back(state.output);
  std::ranges::sort(request_.outputs);
  output_slots_.clear();
  request_.carried.clear();
  for (const int output : request_.outputs) {
    State* state = state_of_output_[output];
    // Handles do not grow in place, since each run gives them new objects to lead to.
    if (state != nullptr && (state->has_value || is_fed_[state->input]) &&
        !holds_handles(*engine_->source().inputs[state->input].dtype)) {
      request_.carried.emplace_back(position(request_.inputs, state->input), output_slots_.size());
    }
    output_slots_.push_back(state != nullptr ? &state->next : &made_[output]);
  }

  for (const auto& [name, buffer] : options.into) {
    const auto result = std::ranges::find(results_, engine_->find_output(name), &Result::output);
    if (result == results_.end() || result->into != nullptr || !buffer) {
      fail<InputError>("into: {} must be one buffer, for an output that is asked for", quote(name));
    }
    if (!buffer.is_on_host() && buffer.gpu() != device_.gpu())
      fail<InputError>("into: {} is on {}, but the model runs on {}", quote(name), device_of(buffer),
                       device_.name());
    if (holds_handles(buffer.type()))
      fail<InputError>("into: {} cannot take a {}", quote(name), buffer.type());
    result->into = &buffer;
    const auto clashes = [&](const NamedTensor& other) {
      return &other.tensor != &buffer && overlap(other.tensor, buffer);
    };
    if (std::ranges::any_of(options.into, clashes))
      fail<InputError>("into: {} overlaps another output", quote(name));
    if (buffer.gpu() == device_.gpu() && std::ranges::none_of(inputs, clashes)) {
      made_[result->output].borrow(buffer.data(), buffer.size_in_bytes());
    }
  }
}

Session::Entry& Session::entry() {
  for (const auto& known : entries_) {
    if (known->request == request_) return *known;
  }
  if (entries_.size() == max_requests) entries_.erase(entries_.begin());
  return *entries_.emplace_back(std::make_unique<Entry>(request_, engine_->function(request_)));
}

/// Does all that could fail before the states advance.
void Session::prepare_states() {
  runtime::Stream& stream = executor_.stream();
  for (State& state : states_) {
    if (!is_dummy(state.next)) {
      engine_->check_input(state.input, state.next.type, state.next.shape);
      own_objects(state.next, device_, stream);
    } else if (is_fed_[state.input]) {  // The state stays as it was fed, in memory that must become its own.
      fed_[state.input].own(device_, stream);
      own_objects(fed_[state.input], device_, stream);
    }
  }
}

NamedTensors Session::collect(const runtime::Program& program) {
  runtime::Stream& stream = executor_.stream();
  prepare_states();
  NamedTensors outputs;
  outputs.reserve(results_.size());
  for (const auto& [output, into] : results_) {
    const std::string& name = engine_->source().outputs[output].name;
    Slot& slot = value_of(output, program);
    if (const auto declared = engine_->source().outputs[output].dtype;
        slot.type != declared.value_or(slot.type) && slot.type != DataType::optional &&
        program.outputs[position(request_.outputs, output)].opaque) {
      fail<RunError>(
          "output {} is {}, but the model declares {}: an operator may have returned the wrong type",
          quote(name), slot.type, *declared);
    }
    if (into != nullptr && (slot.type != into->type() || slot.shape != into->shape())) {
      fail<InputError>("into: output {} is {} {}, but its buffer is {} {}", quote(name), slot.type,
                       to_string(slot.shape), into->type(), to_string(into->shape()));
    }
    outputs.push_back({name, into != nullptr            ? *into
                             : holds_handles(slot.type) ? take_objects(slot, device_, stream)
                             : leaves_outputs_on_gpu_   ? slot.to_tensor(device_)
                                                        : slot.to_host(device_, stream)});
  }
  // Only now, as a buffer may be an input's memory, and a run that fails must not have touched that.
  for (const auto& [output, into] : results_) {
    const Slot& slot = made_[output];
    if (into != nullptr && slot.data != into->data()) stream.fetch(*into, slot.data);
  }
  stream.synchronize();
  return outputs;
}

/// A carried output is copied, since its memory stays with the state.
Slot& Session::value_of(int output, const runtime::Program& program) {
  const State* state = state_of_output_[output];
  if (state == nullptr) return made_[output];
  Slot source = state->next;
  if (program.outputs[position(request_.outputs, output)].appended) {
    source = *input_slots_[position(request_.inputs, state->input)];
    source.shape = state->next.shape;
  }
  made_[output].assign(source, device_, executor_.stream());
  return made_[output];
}

/// Does not throw, so that either every state advances or none does.
void Session::commit(const runtime::Program& program) {
  for (State& state : states_) {
    const bool is_empty = is_dummy(state.next);
    const bool appended = program.outputs[position(request_.outputs, state.output)].appended;
    if (is_fed_[state.input] && (is_empty || appended)) {
      std::swap(state.current, fed_[state.input]);
      state.has_value = true;
    }
    if (is_empty) continue;
    if (appended) {
      std::swap(state.current.shape, state.next.shape);
    } else {
      std::swap(state.current, state.next);
    }
    state.next.padded_axis = -1;
    state.has_value = true;
  }
}

void Session::rest() {
  Slot& workspace = executor_.workspace();
  if (workspace.capacity > device_.host_allocator().limit() / 8) workspace.borrow(nullptr);
}

void Session::release() {
  executor_.stream().abandon();
  if (++runs_ % runs_between_trims == 0) {
    executor_.workspace().trim();
    for (const auto& known : entries_) known->site.trim();
  }
  for (int input = 0; input < engine_->input_count(); ++input) {
    if (is_fed_[input]) fed_[input].borrow(nullptr);
    is_fed_[input] = false;
  }
  for (const Result& result : results_) made_[result.output].borrow(nullptr);
  optionals_.clear();
  request_.watchers.clear();
  // Only now, so that the program after a repair could share the weights of the one before.
  std::erase_if(entries_, [&](const auto& known) { return engine_->is_stale(known->request); });
}

State& Session::find_state(std::string_view name) {
  State* state = state_of_input_[engine_->find_input(name)];
  if (state == nullptr) fail<InputError>("input {} is not carried", quote(name));
  return *state;
}

std::vector<std::string> Session::state_names() const {
  std::vector<std::string> names;
  for (const State& state : states_) {
    if (state.has_value) names.push_back(engine_->source().inputs[state.input].name);
  }
  return names;
}

Tensor Session::state(std::string_view name) {
  const State& state = find_state(name);
  if (!state.has_value) fail<InputError>("input {} has not been fed yet", quote(name));
  Slot copy;
  copy.assign(state.current, device_, executor_.stream());
  return holds_handles(copy.type) ? take_objects(copy, device_, executor_.stream())
                                  : copy.to_host(device_, executor_.stream());
}

void Session::set_state(std::string_view name, const Tensor& value) {
  State& state = find_state(name);
  engine_->check_input(state.input, value);
  Slot slot;
  if (!value.is_on_host()) executor_.stream().wait_for(nullptr);
  slot.from_tensor(value, device_, executor_.stream());
  slot.own(device_, executor_.stream());
  own_objects(slot, device_, executor_.stream());
  executor_.stream().synchronize();
  state.current = std::move(slot);
  state.has_value = true;
}

void Session::select(std::span<const int64_t> rows) {
  std::vector<std::pair<State*, Slot>> selected;
  for (State& state : states_) {
    if (!state.has_value) continue;
    try {
      Slot& slot =
          selected.emplace_back(&state, select_rows(state.current, rows, device_, executor_.stream())).second;
      engine_->check_input(state.input, slot.type, slot.shape);
      own_objects(slot, device_, executor_.stream());
    } catch (const InputError&) {
      rethrow_within(fmt::format("selecting from {}", quote(engine_->source().inputs[state.input].name)));
    }
  }
  executor_.stream().synchronize();
  for (auto& [state, slot] : selected) state->current = std::move(slot);
}

void Session::reset() {
  for (State& state : states_) state = {state.input, state.output};
}

std::unique_ptr<Session> Session::copy() {
  std::vector<State> states;
  for (const State& state : states_) {
    State& twin = states.emplace_back(State{state.input, state.output, state.has_value});
    if (!state.has_value) continue;
    twin.current.assign(state.current, device_, executor_.stream());
    own_objects(twin.current, device_, executor_.stream());
  }
  executor_.stream().synchronize();
  return std::make_unique<Session>(engine_, std::move(states));
}

}  // namespace supple::api

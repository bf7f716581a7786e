#include <supple/context.hpp>

#include "api/session.hpp"
#include "base/error.hpp"

namespace supple {

struct Context::State {
  std::unique_ptr<api::Session> session;
  std::atomic<bool> is_busy{false};
  std::atomic<bool> is_cancelled{false};

  /// Has the context to itself while it lives.
  class Turn {
   public:
    explicit Turn(State& state) : state_(state) {
      require<RunError>(!state.is_busy.exchange(true, std::memory_order_acquire),
                        "the context is in use by another call: give each thread its own");
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { state_.is_busy.store(false, std::memory_order_release); }

    api::Session* operator->() const {
      require<RunError>(state_.session != nullptr, "the context is closed");
      return state_.session.get();
    }

   private:
    State& state_;
  };
};

Context::Context(std::unique_ptr<api::Session> session)
    : state_(std::make_unique<State>(std::move(session))) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

NamedTensors Context::run(const NamedTensors& inputs, const RunOptions& options) {
  const State::Turn turn(*state_);
  state_->is_cancelled.store(false, std::memory_order_relaxed);
  return turn->run(inputs, options, &state_->is_cancelled);
}

std::vector<std::string> Context::state_names() const { return State::Turn(*state_)->state_names(); }
Tensor Context::state(std::string_view name) const { return State::Turn(*state_)->state(name); }
void Context::set_state(std::string_view name, const Tensor& value) {
  State::Turn(*state_)->set_state(name, value);
}
void Context::select(std::span<const std::int64_t> rows) { State::Turn(*state_)->select(rows); }
void Context::reset() { State::Turn(*state_)->reset(); }
Context Context::copy() const { return Context(State::Turn(*state_)->copy()); }
FloatStatus Context::float_status(bool debug) const { return State::Turn(*state_)->float_status(debug); }
void Context::clear_float_status(bool debug) { State::Turn(*state_)->clear_float_status(debug); }
void Context::cancel() { state_->is_cancelled = true; }

void Context::close() {
  const State::Turn turn(*state_);
  state_->session.reset();
}

const Tensor& NamedTensors::operator[](std::string_view name) const {
  for (const NamedTensor& entry : *this) {
    if (entry.name == name) return entry.tensor;
  }
  fail<InputError>("there is no tensor {}", quote(name));
}

}  // namespace supple

#pragma once

#include "api/engine.hpp"

namespace supple::api {

/// An input that stays in its context, and the output that replaces it after each run.
struct State {
  int input = 0;
  int output = 0;
  bool has_value = false;
  runtime::Slot current;
  runtime::Slot next;  ///< Written by a run, so that one that fails changes nothing.
};

/// The states that patterns of names stand for. Throws `InputError` for a pattern that fits nothing.
std::vector<State> match_states(const Engine& engine, const std::map<std::string, std::string>& carry);

/// These rows of a value's first axis. Throws `InputError` for one that is not there.
runtime::Slot select_rows(const runtime::Slot& source, std::span<const int64_t> rows, runtime::Device& device,
                          runtime::Stream& stream);

/// The value of a slot of handles, which depends on nothing that they lead to. An optional gives its item, or
/// null.
Tensor take_objects(runtime::Slot& slot, runtime::Device& device, runtime::Stream& stream);

/// If the slot holds handles, makes it keep what they lead to.
void own_objects(runtime::Slot& slot, runtime::Device& device, runtime::Stream& stream);

}  // namespace supple::api

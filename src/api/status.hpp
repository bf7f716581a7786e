#pragma once

#include <supple/float_status.hpp>

#include "api/engine.hpp"

namespace supple::api {

/// A float status on the host.
struct Status {
  math::StickyStatus device{};
  /// The input or weight that held a NaN, once the device has reported meeting one.
  const char* holder_role = nullptr;
  std::string_view holder;

  FloatStatus describe(const Engine& engine, bool debug) const;

  /// Takes over what one run did to a copy of this, which went from `before` to `after`.
  void merge(const Status& before, const Status& after);

  /// Looks for the NaN among a run's inputs, and then among the weights. Failing that, it came from within.
  void find_holder(const Engine& engine, const Request& request, std::span<runtime::Slot* const> inputs,
                   runtime::Stream& stream);
};

}  // namespace supple::api

#pragma once

// How faults get into a float status, for all devices. `Status` is `FloatStatus`, which may be volatile.

#include "math/float_status.hpp"

namespace supple::math {

/// Among the kinds that an instruction or a `Settle` watches for: a value of those kinds only raises the
/// stream's alarm, and the float status is not touched.
inline constexpr std::uint8_t only_alarms = 8;

/// What one instruction of a tape has made, that is not finite.
struct Finding {
  std::uint32_t doubts = 0;  ///< Kinds of value among the kernel's own sums.
  std::uint32_t bits = 0;
  bool met_nan = false;  ///< Whether it only handed a NaN on.
  int step = 0;
  Origin origin = nullptr;

  static constexpr Finding of_sums(std::uint32_t kinds) { return {kinds}; }

  static constexpr Finding of_step(int step, Origin origin, std::uint32_t result, std::uint32_t operands,
                                   bool has_zero_operand) {
    return {0, judge(result, operands, has_zero_operand), (result & operands & nan) != 0, step, origin};
  }
};

/// The node's place among those that a repair should look at, or the end of that list.
template <class Status>
constexpr int place_of_fault(const Status& status, Origin origin) {
  int place = 0;
  while (place < status.fault_count && status.faults[place].origin != origin) ++place;
  return place;
}

/// Adds a node to those that a repair should look at.
template <class Status>
constexpr void note_fault(Status& status, Origin origin, std::uint32_t bits) {
  const int place = place_of_fault(status, origin);
  if (bits == 0 || place == FloatStatus::max_faults) return;
  const bool is_new = place == status.fault_count;
  status.faults[place].bits = is_new ? bits : status.faults[place].bits | bits;
  status.faults[place].origin = origin;
  if (is_new) status.fault_count = place + 1;
}

/// Adds to the running kernel's findings. The caller holds their lock.
template <class Status>
constexpr void note(Status& status, const Finding& found) {
  auto& findings = status.findings;
  if (found.bits != 0 && (findings.bits == 0 || found.step < findings.first_step)) {
    findings.first_step = found.step;
    findings.first = found.origin;
  }
  note_fault(status, found.origin, found.bits);
  findings.bits = findings.bits | found.bits;
  findings.doubts = findings.doubts | found.doubts;
  findings.met_nan = findings.met_nan || found.met_nan;
  findings.any = true;
}

/// Whether `note` would change nothing.
template <class Status>
constexpr bool is_noted(const Status& status, const Finding& found) {
  const auto& findings = status.findings;
  if (!findings.any || (found.doubts & ~findings.doubts) != 0 || (found.met_nan && !findings.met_nan))
    return false;
  if (found.bits == 0) return true;
  if ((found.bits & ~findings.bits) != 0 || found.step < findings.first_step) return false;
  const int place = place_of_fault(status, found.origin);
  return place == FloatStatus::max_faults ||
         (place < status.fault_count && (found.bits & ~status.faults[place].bits) == 0);
}

constexpr void record(FloatStatus& status, std::uint32_t bits, Origin origin, bool met_nan) {
  if (status.first == nullptr && bits != 0) status.first = origin;
  if (status.first == nullptr && met_nan) status.nan_came_first = true;
  for (std::uint32_t& sticky : status.bits) sticky |= bits;
}

/// Records a kernel's results of the kinds `results`, given the kinds among its operands.
constexpr void settle_results(FloatStatus& status, Origin origin, std::uint32_t results,
                              std::uint32_t operands) {
  const std::uint32_t bits = judge(results, operands, false);
  note_fault(status, origin, bits);
  record(status, bits, origin, (results & operands & nan) != 0);
}

/// Records what the kernel's tape found, and clears the findings for the next.
constexpr void settle_findings(FloatStatus& status) {
  record(status, status.findings.bits, status.findings.first, status.findings.met_nan);
  status.findings = {};
}

}  // namespace supple::math

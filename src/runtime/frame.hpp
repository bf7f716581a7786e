#pragma once

#include "runtime/function.hpp"
#include "runtime/plan.hpp"
#include "runtime/slot.hpp"

namespace supple::runtime {

class BlockingCall;
struct Frame;

/// One place that calls a function, in one context: a frame for each of its variants.
struct CallSite {
  int version = -1;
  std::vector<std::unique_ptr<Frame>> frames;

  /// Follows the function's variants as they come and go.
  void refresh(const Function& function);
  void trim();
};

/// All that changes while one context runs one program.
struct Frame {
  explicit Frame(std::shared_ptr<const Program> variant);

  void claim(SlotId slot, int64_t bytes, Device& device) {
    slots[slot].claim(bytes, device);
    bases[slot] = slots[slot].data;
  }

  /// Exchanges a slot's memory and value with another's.
  void exchange(SlotId slot, Slot& other) {
    std::swap(slots[slot], other);
    bases[slot] = slots[slot].data;
  }

  std::shared_ptr<const Program> program;
  std::vector<int64_t> symbols;
  std::vector<Slot> slots;
  std::vector<std::byte*> bases;
  std::vector<PlanCache> plans;
  std::vector<CallSite> calls;
  std::vector<std::shared_ptr<BlockingCall>> events;  ///< Started, and not yet waited for.
  std::vector<Slot*> arguments;                       ///< Of the nested call under way.
  std::unique_ptr<Recording> recording;
};

}  // namespace supple::runtime

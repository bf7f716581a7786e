#include "runtime/frame.hpp"

namespace supple::runtime {

Frame::Frame(std::shared_ptr<const Program> variant)
    : program(std::move(variant)),
      symbols(program->symbol_names.size()),
      slots(program->bases.size()),
      bases(program->bases.size()),
      plans(program->regions.size()),
      calls(program->call_count),
      events(program->event_count) {}

void CallSite::refresh(const Function& function) {
  auto [variants, latest] = function.variants();
  std::vector<std::unique_ptr<Frame>> before = std::move(frames);
  frames.clear();
  for (auto& variant : variants) {
    const auto kept =
        std::ranges::find_if(before, [&](const auto& frame) { return frame && frame->program == variant; });
    frames.push_back(kept != before.end() ? std::move(*kept) : std::make_unique<Frame>(std::move(variant)));
  }
  version = latest;
}

void CallSite::trim() {
  for (const auto& frame : frames) {
    for (Slot& slot : frame->slots) slot.trim();
    for (CallSite& call : frame->calls) call.trim();
  }
}

}  // namespace supple::runtime

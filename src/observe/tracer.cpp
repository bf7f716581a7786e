#include "observe/tracer.hpp"

#include <fmt/core.h>

#include <set>

namespace supple::observe {
namespace {

using runtime::BaseKind;
using runtime::RegionRun;
using runtime::SlotId;

const char* name_of(BaseKind kind) {
  static constexpr const char* names[] = {"none",  "weights", "workspace", "status",
                                          "input", "output",  "state",     "pool"};
  return names[static_cast<int>(kind)];
}

class List {
 public:
  template <class... Args>
  void add(fmt::format_string<const Args&...> format, const Args&... args) {
    text_ += (size_++ == 0 ? "" : ", ") + fmt::vformat(format, fmt::make_format_args(args...));
  }
  int size() const { return size_; }
  std::string text() const { return "[" + text_ + "]"; }

 private:
  std::string text_;
  int size_ = 0;
};

std::uintptr_t address_of(const RegionRun& run, SlotId base, int64_t offset = 0) {
  return reinterpret_cast<std::uintptr_t>(run.frame.bases[base]) + offset;
}

/// The distinct buffers that a plan touches: base, offset and size.
std::set<std::tuple<SlotId, int64_t, int64_t>> buffers_of(const RegionRun& run) {
  std::set<std::tuple<SlotId, int64_t, int64_t>> buffers;
  for (const runtime::Launch& launch : run.region.launches) {
    for (const runtime::Use& use : launch.uses) {
      buffers.emplace(use.base, run.plan.registers[use.offset], run.plan.registers[use.bytes]);
    }
  }
  return buffers;
}

std::string create_line(const RegionRun& run) {
  List symbols;
  for (const auto& [target, symbol] : run.region.sizes.loads) {
    symbols.add("{}={}", run.frame.program->symbol_names[symbol], run.plan.registers[target]);
  }
  return fmt::format(
      "region create id={} symbols={} launches={} streams=1 stream_ids=[{}] weight_base={:#x} weight_size={}",
      run.region.id, symbols.text(), run.plan.kernels.size(), run.stream_id(),
      address_of(run, runtime::weights_base), run.region.weight_bytes);
}

}  // namespace

void Tracer::region_starts(const RegionRun& run) {
  std::set<SlotId> written;
  for (const runtime::Region::Claim& claim : run.region.claims) written.insert(claim.slot);

  List addresses;
  List inputs;
  List outputs;
  List workspaces;
  std::vector<const std::byte*> bases{run.frame.bases[runtime::workspace_base]};
  workspaces.add("kind=workspace address={:#x} size={}", address_of(run, runtime::workspace_base),
                 run.plan.workspace_bytes);
  for (const auto& [base, offset, bytes] : buffers_of(run)) {
    const BaseKind kind = run.frame.program->bases[base];
    const std::uintptr_t address = address_of(run, base, offset);
    addresses.add("base={} offset={} size={} address={:#x}", name_of(kind), offset, bytes, address);
    if (base < runtime::first_slot) continue;
    (written.contains(base) ? outputs : inputs).add("address={:#x} size={}", address, bytes);
    if (kind == BaseKind::input || kind == BaseKind::output) continue;
    workspaces.add("kind={} address={:#x} size={}", name_of(kind), address, bytes);
    bases.push_back(run.frame.bases[base]);
  }

  const std::lock_guard lock(mutex_);
  const int id = run.region.id;
  if (run.plan_is_new) add(create_line(run));
  if (last_bases_.size() > max_lines) last_bases_.clear();
  if (auto& last = last_bases_[{run.stream_id(), &run.region}]; last != bases || run.plan_is_new) {
    last = bases;
    add(fmt::format("region workspaces id={} count={} {}", id, workspaces.size(), workspaces.text()));
  }
  add(fmt::format("region addresses id={} count={} {}", id, addresses.size(), addresses.text()));
  const std::string mode =
      run.manner.is_replayed ? fmt::format("replayed streams={}", run.manner.streams) : "direct";
  add(fmt::format("region execute id={} mode={} inputs={} outputs={}", id, mode, inputs.text(),
                  outputs.text()));
}

std::string trace_line(const runtime::KernelRun& kernel) {
  const RegionRun& run = kernel.run;
  const runtime::Launch& launch = kernel.launch();
  List reads;
  List writes;
  for (const runtime::Use& use : launch.uses) {
    (use.written ? writes : reads)
        .add("address={:#x} size={}", address_of(run, use.base, run.plan.registers[use.offset]),
             run.plan.registers[use.bytes]);
  }
  std::string line =
      fmt::format("{} {} inputs={} outputs={} stream={} nodes=[{}]", launch.name, kernel.describe(),
                  reads.text(), writes.text(), run.stream_id(), launch.origins);
  return kernel.failure != nullptr ? fmt::format("{} failed: {}", line, kernel.failure) : line;
}

void Tracer::kernel_ends(const runtime::KernelRun& kernel) {
  std::string line = trace_line(kernel);
  const std::lock_guard lock(mutex_);
  add(std::move(line));
}

std::vector<std::string> Tracer::lines() const {
  const std::lock_guard lock(mutex_);
  return {lines_.begin(), lines_.end()};
}

void Tracer::add(std::string line) {
  if (lines_.size() == max_lines) lines_.pop_front();
  lines_.push_back(std::move(line));
}

}  // namespace supple::observe

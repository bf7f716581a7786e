#include "runtime/program.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace supple::runtime {
namespace {

class Printer {
 public:
  explicit Printer(const Program& program) : program_(program) {}

  std::string run() {
    for (std::size_t i = 0; i < program_.inputs.size(); ++i) {
      const Program::Input& input = program_.inputs[i];
      line(fmt::format(
          "input {} in slot {}{}", i, input.slot,
          input.append_axis >= 0 ? fmt::format(", appended along axis {}", input.append_axis) : ""));
    }
    if (program_.is_on_gpu) line("upload the inputs that are on the host, the small ones together");
    print(program_.main);
    if (program_.is_on_gpu) line("download the outputs, unless an input was on the device");
    for (std::size_t i = 0; i < program_.outputs.size(); ++i) {
      line(fmt::format("output {} in slot {}", i, program_.outputs[i].slot));
    }
    return text_;
  }

 private:
  void line(std::string_view text) { text_ += fmt::format("{:{}}{}\n", "", 2 * depth_, text); }

  void print(const Block& block) {
    for (const Step& step : block) std::visit([&](const auto& action) { print(action); }, step.action);
  }

  void nested(std::string_view title, const Block& block) {
    line(title);
    ++depth_;
    print(block);
    --depth_;
  }

  void print(const RunRegion& step) {
    const Region& region = program_.regions[step.region];
    std::string key;
    for (const auto& load : region.sizes.loads)
      key += (key.empty() ? "" : ", ") + program_.symbol_names[load.symbol];
    line(fmt::format("region {} planned by ({}): {} launches, {} checks, {} size instructions", region.id,
                     key, region.launches.size(), region.checks.size(), region.sizes.code.size()));
    for (const Launch& launch : region.launches) {
      print_transfer(launch, false, "download");
      line(fmt::format("  {:<10} {}", launch.name, launch.origins));
      print_transfer(launch, true, "upload");
    }
  }

  void print_transfer(const Launch& launch, bool written, const char* direction) {
    if (!launch.is_on_host) return;
    auto count = std::ranges::count(launch.uses, written, &Use::written);
    if (written) count += launch.late_outputs;
    if (count > 0) line(fmt::format("  {:<10} {} tensors through pinned memory", direction, count));
  }

  void print(const BindSizes& step) { line(fmt::format("bind sizes of slot {}", step.slot)); }
  void print(const ReadElements& step) { line(fmt::format("read slot {} for {}", step.slot, step.origins)); }
  void print(const Forward& step) {
    line(fmt::format("forward slot {} to slot {}", step.source, step.target));
  }
  void print(const Repeat& step) {
    nested(
        fmt::format("loop {}{}", step.origins, step.is_steady ? ", on the device after its first trip" : ""),
        step.body);
    if (step.selector && !step.is_steady) print(*step.selector);
  }
  void print(const Call& step) {
    line(fmt::format("resume with {} values, lowered on arrival", step.inputs.size()));
  }

  void print(const Branch& step) {
    if (step.selector && !step.is_steady) print(*step.selector);
    if (step.selector && step.is_steady)
      line(fmt::format("choose by slot {}, on the device", step.selector->slot));
    for (std::size_t i = 0; i < step.blocks.size(); ++i) nested(fmt::format("branch {}", i), step.blocks[i]);
  }

  const Program& program_;
  std::string text_;
  int depth_ = 0;
};

}  // namespace

std::string to_text(const Program& program) { return Printer(program).run(); }

}  // namespace supple::runtime

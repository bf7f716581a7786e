#include "runtime/program.hpp"

#include <fmt/core.h>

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
    print(program_.main);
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
    for (const Launch& launch : region.launches)
      line(fmt::format("  {:<10} {}", launch.name, launch.origins));
  }

  void print(const BindSizes& step) { line(fmt::format("bind sizes of slot {}", step.slot)); }
  void print(const ReadElements& step) { line(fmt::format("read slot {} for {}", step.slot, step.origins)); }
  void print(const Forward& step) {
    line(fmt::format("forward slot {} to slot {}", step.source, step.target));
  }
  void print(const Repeat& step) { nested("loop " + step.origins, step.body); }
  void print(const Call& step) {
    line(fmt::format("resume with {} values, lowered on arrival", step.inputs.size()));
  }

  void print(const Branch& step) {
    for (std::size_t i = 0; i < step.blocks.size(); ++i) nested(fmt::format("branch {}", i), step.blocks[i]);
  }

  const Program& program_;
  std::string text_;
  int depth_ = 0;
};

}  // namespace

std::string to_text(const Program& program) { return Printer(program).run(); }

}  // namespace supple::runtime

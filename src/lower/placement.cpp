#include "lower/placement.hpp"

#include <algorithm>

namespace supple::lower {
namespace {

using namespace runtime;

class Placer {
 public:
  explicit Placer(Program& program) : program_(program), readers_(program.symbol_names.size()) {
    for (const Region& region : program.regions) count(region.sizes);
    count(program.main);
  }

  /// Returns whether the block is steady: launches that may be replayed, and steady branches.
  bool place(Block& block) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      if (auto* loop = std::get_if<Repeat>(&block[i].action)) {
        loop->selector = take_read(loop->continues, loop->body, loop->body.size());
        loop->is_steady = place(loop->body);
      } else if (std::holds_alternative<Branch>(block[i].action)) {
        const SizeExpression choice = std::get<Branch>(block[i].action).choice;
        std::optional<ReadElements> selector = take_read(choice, block, i);
        if (selector) --i;
        auto& branch = std::get<Branch>(block[i].action);
        branch.selector = std::move(selector);
        branch.is_steady = true;
        for (Block& way : branch.blocks) branch.is_steady &= place(way);
      }
    }
    return std::ranges::all_of(block, [&](const Step& step) {
      if (const auto* run = std::get_if<RunRegion>(&step.action))
        return program_.regions[run->region].replayable;
      const auto* branch = std::get_if<Branch>(&step.action);
      return branch != nullptr && branch->is_steady;
    });
  }

 private:
  void count(const SizeProgram& sizes) {
    for (const auto& load : sizes.loads) ++readers_[load.symbol];
  }

  void count(const Block& block) {
    for (const Step& step : block) {
      if (const auto* branch = std::get_if<Branch>(&step.action)) {
        count(branch->choice.program);
        for (const Block& way : branch->blocks) count(way);
      } else if (const auto* loop = std::get_if<Repeat>(&step.action)) {
        count(loop->trips.program);
        count(loop->continues.program);
        count(loop->body);
      }
    }
  }

  /// Removes the read, before `end`, whose one symbol is `value` itself and is used nowhere else.
  std::optional<ReadElements> take_read(const SizeExpression& value, Block& block, std::size_t end) const {
    const SizeProgram& code = value.program;
    if (!code.code.empty() || code.loads.size() != 1 || readers_[code.loads[0].symbol] != 1)
      return std::nullopt;
    for (auto step = block.begin(); step != block.begin() + static_cast<std::ptrdiff_t>(end); ++step) {
      const auto* read = std::get_if<ReadElements>(&step->action);
      if (read == nullptr || read->symbols != std::vector{code.loads[0].symbol}) continue;
      ReadElements taken = *read;
      block.erase(step);
      return taken;
    }
    return std::nullopt;
  }

  Program& program_;
  std::vector<int> readers_;  // Of each symbol.
};

}  // namespace

void keep_control_on_device(Program& program) { Placer(program).place(program.main); }

}  // namespace supple::lower

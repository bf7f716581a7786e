#include "ops/host.hpp"

#include <algorithm>

namespace supple::ops {

ir::Values run_on_host(ir::Module& module, std::string name, ir::Values inputs,
                       std::vector<HostResult> results, std::function<void(supple::Call)> run) {
  auto node = std::make_shared<const CustomNode>(NodeInfo{name, "host", name},
                                                 supple::Operator{.run = std::move(run), .pure = true});
  return emit_custom(module, {std::move(node), std::move(results)}, std::move(inputs));
}

ir::Values emit_custom(ir::Module& module, const ir::Custom& custom, ir::Values inputs) {
  ir::Node& node = module.emit(custom, std::move(inputs));
  for (auto [type, sizing, shape] : custom.results) {
    if (sizing != Sizing::exact)
      std::ranges::generate(shape, [&] { return module.symbols().add_late({0, max_size}); });
    sizing == Sizing::opaque ? module.add_opaque(&node) : module.add_value(&node, *type, shape);
  }
  return node.outputs;
}

}  // namespace supple::ops

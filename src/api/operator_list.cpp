#include <algorithm>
#include <tuple>

#include <supple/operator_list.hpp>

#include "ops/registry.hpp"

namespace supple {

std::vector<OperatorInfo> list_operators() {
  // The importer reads the first itself, and each model binds the second to its own functions.
  std::vector<OperatorInfo> list{{"", "Constant"}, {"ai.supple", "Condition", 1, true}};
  for (const auto& [full_name, op] : ops::standard_operators().operators()) {
    const std::size_t gap = full_name.find("::");
    const bool has_domain = gap != std::string::npos;
    list.push_back({full_name.substr(0, has_domain ? gap : 0), full_name.substr(has_domain ? gap + 2 : 0),
                    op.signature.since, op.signature.on_host});
  }
  std::ranges::sort(list, {}, [](const OperatorInfo& info) { return std::tie(info.domain, info.name); });
  return list;
}

}  // namespace supple

#include <supple/operator_list.hpp>

#include "arguments.hpp"
#include "output.hpp"

namespace supple::cli {

void operators(const Arguments& arguments) {
  Json list = Json::array();
  for (const auto& [domain, name, since, on_host] : list_operators()) {
    list.push_back({{"domain", domain}, {"name", name}, {"since", since}, {"on_host", on_host}});
    if (arguments.json) continue;
    fmt::print("{:<48} from opset {:<3} {}\n", domain.empty() ? name : fmt::format("{}::{}", domain, name),
               since, on_host ? "host" : "every device");
  }
  if (arguments.json) print(list);
}

}  // namespace supple::cli

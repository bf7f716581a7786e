#include "runtime/kernel.hpp"

#include "base/error.hpp"

namespace supple::runtime {

std::unique_ptr<Kernel> KernelRegistry::prepare(std::string_view name, const void* parameters) const {
  const auto found = factories_.find(name);
  require<UnsupportedError>(found != factories_.end(), "this device has no {} kernel", name);
  return found->second(parameters);
}

}  // namespace supple::runtime

#pragma once

#include <filesystem>

#include "runtime/observer.hpp"

namespace supple::observe {

/// Leaves a failing kernel's arguments and inputs in a new folder, `failure-<number>`.
class FailureDump final : public runtime::Observer {
 public:
  explicit FailureDump(const std::filesystem::path& folder);

  void kernel_ends(const runtime::KernelRun& kernel) override;

 private:
  std::filesystem::path folder_;
};

}  // namespace supple::observe

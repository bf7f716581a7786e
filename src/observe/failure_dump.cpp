#include "observe/failure_dump.hpp"

#include <fstream>

#include <supple/tensor_files.hpp>

#include "base/error.hpp"
#include "observe/dumper.hpp"
#include "observe/tracer.hpp"

namespace supple::observe {

FailureDump::FailureDump(const std::filesystem::path& folder) : folder_(make_folder(folder)) {}

void FailureDump::kernel_ends(const runtime::KernelRun& kernel) try {
  std::filesystem::path own;
  for (int number = 1; !create_directories(own = folder_ / fmt::format("failure-{}", number));) ++number;
  std::ofstream(own / "arguments.txt") << trace_line(kernel) << '\n';
  for (int index = 0; const runtime::Use& use : kernel.launch().uses) {
    if (!use.written) write_tensor(own / fmt::format("input{}.npy", index++), kernel.read(use));
  }
} catch (const std::exception& error) {
  fail<RunError>("{}: {}; and the failure dump could not be written: {}", kernel.launch().origins,
                 kernel.failure, error.what());
}

}  // namespace supple::observe

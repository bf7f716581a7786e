#include "cuda/compiler.hpp"

#include <nvrtc.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>
#include <vector>

#include "base/error.hpp"
#include "cuda/digest.hpp"

namespace supple::cuda {
namespace {

namespace fs = std::filesystem;

void check(nvrtcResult result) {
  require<DeviceError>(result == NVRTC_SUCCESS, "NVRTC failed: {}", nvrtcGetErrorString(result));
}

std::string digest(std::string_view bytes) {
  const auto [high, low] = Digest::of(std::as_bytes(std::span(bytes)));
  return fmt::format("{:016x}{:016x}", high, low);
}

/// Stands for the headers and for NVRTC's version.
const std::string& toolchain() {
  static const std::string text = [] {
    int major = 0;
    int minor = 0;
    check(nvrtcVersion(&major, &minor));
    std::string all = fmt::format("{}.{}", major, minor);
    for (const Header& header : embedded_headers()) all.append(header.path).append(header.text);
    return digest(all);
  }();
  return text;
}

/// Empty if there is no home for a cache.
fs::path cache_folder() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  const char* base = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (base != nullptr && *base != 0) return fs::path(base) / "supple" / "kernels";
  return home != nullptr ? fs::path(home) / ".cache" / "supple" / "kernels" : fs::path();
}

/// A file of the cache is the binary's digest, then the binary. One that is damaged gives nothing.
std::string read_cached(const fs::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string file = contents.str();
  const std::string binary = file.substr(std::min(file.size(), digest("").size()));
  return file.starts_with(digest(binary)) ? binary : "";
}

/// A cache that cannot be written only costs time.
void write_cached(const fs::path& path, const std::string& binary) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const fs::path partial = fs::path(path).concat(fmt::format(".{}", gettid()));
  if (std::ofstream(partial, std::ios::binary) << digest(binary) << binary << std::flush)
    fs::rename(partial, path, ignored);
  fs::remove(partial, ignored);
}

template <auto get_size, auto get>
std::string product_of(nvrtcProgram program) {
  std::size_t size = 0;
  check(get_size(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

std::string run_nvrtc(const std::string& name, const std::string& text, std::span<const char* const> options,
                      bool is_native) {
  std::vector<const char*> paths;
  std::vector<const char*> texts;
  for (const Header& header : embedded_headers()) {
    paths.push_back(header.path);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, text.c_str(), (name + ".cu").c_str(), static_cast<int>(paths.size()),
                           texts.data(), paths.data()));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program, nvrtcDestroyProgram);
  if (nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()) != NVRTC_SUCCESS) {
    fail<DeviceError>("the {} kernel did not compile: {}\n{}", name,
                      product_of<nvrtcGetProgramLogSize, nvrtcGetProgramLog>(program).c_str(), text);
  }
  return is_native ? product_of<nvrtcGetCUBINSize, nvrtcGetCUBIN>(program)
                   : product_of<nvrtcGetPTXSize, nvrtcGetPTX>(program);
}

}  // namespace

std::string Source::text() const {
  return fmt::format(R"(#include "{}"
namespace supple::cuda {{
{}
namespace entry {{
extern "C" __global__ void __launch_bounds__({}, {}) supple_{}(const void* arguments, const Run run) {{
  {}(Untyped{{arguments}}, run);
}}
}}
}}
)",
                     header, definitions, threads, resident_blocks, name(), call);
}

Target target_for(int compute_capability) {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int architecture) { return architecture > compute_capability; });
  require<DeviceError>(!known.empty(), "this NVRTC cannot compile for so old a GPU");
  const int nearest = std::ranges::max(known);
  return {nearest, nearest == compute_capability};
}

std::string compile(const Source& source, Target target) {
  const std::string architecture =
      fmt::format("-arch={}_{}{}", target.is_native ? "sm" : "compute", target.architecture,
                  target.architecture == 90 ? "a" : "");  // Only 90a has warpgroups.
  const std::vector<const char*> options{architecture.c_str(), "-std=c++20", "-default-device"};
  const std::string text = source.text();
  std::string key = toolchain() + text;
  for (const char* option : options) key += option;

  const fs::path folder = cache_folder();
  const fs::path path = folder / fmt::format("{}-{}", source.name(), digest(key));
  std::string binary = folder.empty() ? "" : read_cached(path);
  if (!binary.empty()) return binary;
  binary = run_nvrtc(source.name(), text, options, target.is_native);
  if (!folder.empty()) write_cached(path, binary);
  return binary;
}

}  // namespace supple::cuda

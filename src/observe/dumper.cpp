#include "observe/dumper.hpp"

#include <charconv>

#include <supple/tensor_files.hpp>

#include "base/error.hpp"

namespace supple::observe {

std::filesystem::path make_folder(const std::filesystem::path& folder) try {
  create_directories(folder);
  return absolute(folder);
} catch (const std::filesystem::filesystem_error& error) {
  fail<InputError>("cannot make the folder {}: {}", quote(folder.string()), error.code().message());
}

Dumper::Dumper(const std::filesystem::path& folder) : folder_(make_folder(folder)) {
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, unreadable)) {
    const std::string name = entry.path().filename();
    int number = -1;
    std::from_chars(name.data(), name.data() + name.size(), number);
    next_ = std::max(next_, std::int64_t{number} + 1);
  }
}

void Dumper::write(const NodeValues& values) {
  const std::lock_guard lock(mutex_);
  const std::string stem = fmt::format("{:05}-{}", next_++, safe_file_name(values.name));
  const auto write_all = [&](const char* role, const std::vector<Tensor>& tensors) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i]) continue;
      std::filesystem::path file = folder_ / fmt::format("{}.{}{}.npy", stem, role, i);
      write_tensor(file, tensors[i]);
      files_.push_back(std::move(file));
    }
  };
  write_all("input", values.inputs);
  write_all("output", values.outputs);
}

std::vector<std::filesystem::path> Dumper::files() const {
  const std::lock_guard lock(mutex_);
  return files_;
}

}  // namespace supple::observe

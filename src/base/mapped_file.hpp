#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace supple {

/// The bytes of a file, read in place.
class MappedFile {
 public:
  /// Throws `std::system_error` if the file cannot be mapped.
  explicit MappedFile(const std::filesystem::path& path);

  /// Stands for bytes that the caller already has in memory, and keeps valid.
  explicit MappedFile(std::span<const std::byte> bytes) : bytes_(bytes) {}

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  /// Takes the pages of `part` out of the process's resident memory. They stay readable.
  void release(std::span<const std::byte> part) const;

 private:
  std::span<const std::byte> bytes_;
  bool mapped_ = false;
};

}  // namespace supple

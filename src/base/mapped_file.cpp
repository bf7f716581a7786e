#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

namespace supple {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const std::size_t size = std::filesystem::file_size(path);  // Refuses folders, pipes and devices.
  if (size == 0) return;
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw std::system_error(errno, std::generic_category());
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int cause = errno;
  close(descriptor);
  if (start == MAP_FAILED) throw std::system_error(cause, std::generic_category());
  bytes_ = {static_cast<const std::byte*>(start), size};
  mapped_ = true;
}

MappedFile::~MappedFile() {
  if (mapped_) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> part) const {
  static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  if (!mapped_ || part.size() < 16 * page) return;
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(part.data()) % page;
  madvise(const_cast<std::byte*>(part.data() - lead), part.size() + lead, MADV_DONTNEED);
}

}  // namespace supple

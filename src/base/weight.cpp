#include "base/weight.hpp"

#include <algorithm>

#include "base/mapped_file.hpp"

namespace supple {

Weight::Weight(ConstMemory bytes, std::int64_t size, const Allocator& allocator)
    : size_(size), allocator_(allocator), kept_(std::move(bytes)), borrowed_(kept_) {}

Weight::Weight(std::shared_ptr<const MappedFile> file, std::span<const std::byte> bytes,
               const Allocator& allocator)
    : size_(std::ssize(bytes)), allocator_(allocator), file_(std::move(file)), mapped_(bytes.data()) {}

ConstMemory Weight::bytes() {
  const std::lock_guard lock(mutex_);
  return own_bytes();
}

ConstMemory Weight::packed(const std::string& key, const std::function<Packed(const std::byte*)>& pack) {
  const std::lock_guard lock(mutex_);
  if (const auto found = forms_.find(key); found != forms_.end()) return found->second.memory;
  const ConstMemory original = file_ ? nullptr : own_bytes();
  const Packed& form = forms_.emplace(key, pack(file_ ? mapped_ : original.get())).first->second;
  if (form.unpack) {
    complete_form_ = &form;
    kept_.reset();
    leave_file();
  }
  return form.memory;
}

void Weight::detach() {
  const std::lock_guard lock(mutex_);
  if (file_) own_bytes();
}

ConstMemory Weight::own_bytes() {
  if (ConstMemory live = borrowed_.lock()) return live;
  Memory copy = allocator_.allocate(size_);
  if (file_) {
    // In pieces, so that a large table is never resident twice.
    constexpr std::int64_t piece = 4 << 20;
    for (std::int64_t done = 0; done < size_; done += piece) {
      const std::span part(mapped_ + done, static_cast<std::size_t>(std::min(piece, size_ - done)));
      std::ranges::copy(part, copy.get() + done);
      file_->release(part);
    }
    file_.reset();
    kept_ = copy;
  } else {
    complete_form_->unpack(complete_form_->memory.get(), copy.get());
  }
  borrowed_ = copy;
  return copy;
}

void Weight::leave_file() {
  if (file_) file_->release({mapped_, static_cast<std::size_t>(size_)});
  file_.reset();
}

}  // namespace supple

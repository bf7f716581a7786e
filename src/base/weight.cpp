#include "base/weight.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include <supple/half.hpp>

#include "base/mapped_file.hpp"

namespace supple {
namespace {

/// The elements may be unaligned. Returns whether the greatest kept its leading digits.
template <auto round>
bool round_all(const std::byte* wide, std::int64_t count, std::byte* narrow) {
  std::int32_t greatest = 0;  // Magnitudes are ordered as their bits are, with NaN last.
  for (std::int64_t i = 0; i < count; ++i) {
    float x = 0;
    std::memcpy(&x, wide + i * sizeof x, sizeof x);
    greatest = std::max(greatest, std::bit_cast<std::int32_t>(x) & INT32_MAX);
    reinterpret_cast<std::uint16_t*>(narrow)[i] = round(x).bits;
  }
  const float exact = std::bit_cast<float>(greatest);
  return std::abs(widen(round(exact)) - exact) <= exact / 256;
}

template <class Half>
void widen_all(const std::byte* narrow, std::int64_t count, std::byte* wide) {
  const auto* elements = reinterpret_cast<const Half*>(narrow);
  std::transform(elements, elements + count, reinterpret_cast<float*>(wide), [](Half x) { return widen(x); });
}

}  // namespace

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

std::shared_ptr<Weight> Weight::narrowed(DataType type) {
  const std::lock_guard lock(mutex_);
  if (!narrow_type_) {
    const ConstMemory original = file_ ? nullptr : own_bytes();
    const Memory copy = allocator_.allocate(size_ / 2);
    const auto round = type == DataType::float16 ? round_all<to_float16> : round_all<to_bfloat16>;
    if (round(file_ ? mapped_ : original.get(), size_ / 4, copy.get())) {
      narrow_ = std::make_shared<Weight>(copy, size_ / 2, allocator_);
      kept_.reset();
      leave_file();
    }
    narrow_type_ = type;
  }
  // Whoever holds the copy holds this too, so that a later variant finds both again.
  return narrow_ && narrow_type_ == type ? std::shared_ptr<Weight>(shared_from_this(), narrow_.get())
                                         : nullptr;
}

std::shared_ptr<Weight> Weight::widened(DataType type) {
  const std::lock_guard lock(mutex_);
  if (auto known = wide_.lock(); known && known->narrow_type_ == type) return known;
  auto wide = std::make_shared<Weight>(nullptr, 2 * size_, allocator_);
  wide->narrow_type_ = type;
  wide->narrow_ = shared_from_this();
  wide_ = wide;
  return wide;
}

ConstMemory Weight::working_form() {
  const std::lock_guard lock(mutex_);
  return complete_form_ != nullptr ? complete_form_->memory : own_bytes();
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
  } else if (narrow_) {
    const auto widen = narrow_type_ == DataType::float16 ? widen_all<Float16> : widen_all<BFloat16>;
    widen(narrow_->bytes().get(), size_ / 4, copy.get());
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

#include "cuda/uploads.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cuda/launch.hpp"

namespace supple::cuda {
namespace {

bool follows(const Parcel& first, const Parcel& second) {
  return first.target + first.bytes == second.target && first.source + first.bytes == second.source;
}

}  // namespace

Uploads::Uploads(Gpu& gpu) : gpu_(gpu), pinned_(gpu.pinned.allocate(capacity)) {}

bool Uploads::must_precede(const std::byte* target, int64_t bytes) const {
  const CUdeviceptr start = device_pointer(target);
  return std::ssize(waiting_) == max_parcels || std::ranges::any_of(waiting_, [&](const Parcel& parcel) {
           return device_pointer(parcel.target) < start + bytes &&
                  start < device_pointer(parcel.target) + parcel.bytes;
         });
}

void Uploads::add(std::byte* target, const void* host, int64_t bytes) {
  std::byte* staged = take(bytes);
  std::memcpy(staged, host, bytes);
  const Parcel parcel{reinterpret_cast<char*>(target), reinterpret_cast<char*>(staged), bytes};
  if (!waiting_.empty() && follows(waiting_.back(), parcel)) {
    waiting_.back().bytes += bytes;
  } else {
    waiting_.push_back(parcel);
  }
}

bool Uploads::send(CUstream stream) {
  if (waiting_.empty()) return false;
  const auto list_bytes = std::ssize(waiting_) * int64_t{sizeof(Parcel)};
  std::byte* list = take(list_bytes);
  std::memcpy(list, waiting_.data(), list_bytes);
  // Each read crosses the bus, so no thread should make two in turn.
  const int64_t longest = std::ranges::max(waiting_, {}, &Parcel::bytes).bytes;
  const Grid grid{static_cast<unsigned>(divide_up(longest, usual_threads * parcel_word_bytes)),
                  static_cast<unsigned>(waiting_.size())};
  waiting_.clear();
  launch({gpu_.controls.upload.get(), grid, usual_threads}, list, {}, stream, false);
  return true;
}

std::byte* Uploads::take(int64_t bytes) {
  return pinned_.get() +
         std::exchange(used_, used_ + divide_up(bytes, parcel_word_bytes) * parcel_word_bytes);
}

}  // namespace supple::cuda

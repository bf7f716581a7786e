#include "cuda/pool.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/error.hpp"

namespace supple::cuda {

void Backlogs::open(runtime::Stream* stream) {
  const std::lock_guard lock(mutex_);
  open_.push_back({stream, std::this_thread::get_id()});
}

void Backlogs::close(const runtime::Stream* stream) {
  std::list<Backlog> done;  // What it keeps may call `keep` as it goes, so it goes after the lock.
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(open_, stream, &Backlog::stream);
  if (found != open_.end()) done.splice(done.end(), open_, found);
}

void Backlogs::wait() {
  std::vector<runtime::Stream*> streams;
  {
    const std::lock_guard lock(mutex_);
    for (const Backlog& backlog : open_) {
      if (backlog.thread == std::this_thread::get_id()) streams.push_back(backlog.stream);
    }
  }
  for (runtime::Stream* stream : streams) stream->synchronize();
}

void Backlogs::keep(const std::shared_ptr<const void>& object) {
  const std::lock_guard lock(mutex_);
  for (Backlog& backlog : open_) {
    if (backlog.thread == std::this_thread::get_id()) backlog.kept.push_back(object);
  }
}

Memory Pool::allocate(std::int64_t bytes, std::int64_t limit) {
  collect_loans();
  require<RunError>(
      bytes <= limit - bytes_in_use_,
      "out of memory on the GPU: {} more bytes are needed, with {} in use and a memory_limit of {}", bytes,
      bytes_in_use_.load(), limit);
  Block block = take_spare(bytes);
  if (block.start == nullptr) {
    block.bytes = std::max<std::int64_t>(bytes, 1);
    CUresult result = obtain(block);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      backlogs_.wait();
      collect_loans();
      trim(0);
      result = obtain(block);
    }
    require<RunError>(result != CUDA_ERROR_OUT_OF_MEMORY,
                      "out of memory: {} bytes could not be {}, with {} in use", bytes,
                      kind_ == Kind::device ? "allocated on the GPU" : "pinned", bytes_in_use_.load());
    check(result, "allocating memory");
  }

  Memory held(block.start, [this, block](std::byte* /*start*/) {
    const std::lock_guard lock(mutex_);
    spares_.push_back(block);
    spare_bytes_ += block.bytes;
  });
  bytes_in_use_ += bytes;
  return {block.start, [this, bytes, held = std::move(held)](std::byte* /*start*/) mutable {
            bytes_in_use_ -= bytes;
            backlogs_.keep(std::exchange(held, nullptr));
          }};
}

Memory Pool::lend(Memory memory) {
  if (!memory) return memory;
  std::byte* const start = memory.get();
  const auto event = std::make_shared<EventHandle>(create_event(context_));
  return {start, [this, event, memory = std::move(memory)](std::byte* /*start*/) mutable {
            const Current current(context_);
            cuEventRecord(event->get(), CU_STREAM_LEGACY);
            const std::lock_guard lock(mutex_);
            returned_loans_.emplace_back(std::move(*event), std::move(memory));
          }};
}

void Pool::collect_loans() {
  std::vector<Memory> done;  // They take the lock as they go.
  const std::lock_guard lock(mutex_);
  if (returned_loans_.empty()) return;
  const Current current(context_);
  while (!returned_loans_.empty() &&
         cuEventQuery(returned_loans_.front().first.get()) != CUDA_ERROR_NOT_READY) {
    done.push_back(std::move(returned_loans_.front().second));
    returned_loans_.pop_front();
  }
}

/// The latest that fits, so that a call like the last one tends to get the same addresses.
Pool::Block Pool::take_spare(std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto spare = std::find_if(spares_.rbegin(), spares_.rend(), [&](const Block& block) {
    return bytes <= block.bytes && block.bytes <= bytes + bytes / 2 + 512;
  });
  if (spare == spares_.rend()) return {};
  const Block block = *spare;
  spares_.erase(std::next(spare).base());
  spare_bytes_ -= block.bytes;
  return block;
}

CUresult Pool::obtain(Block& block) const {
  const Current current(context_);
  if (kind_ == Kind::pinned)
    return cuMemHostAlloc(reinterpret_cast<void**>(&block.start), block.bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  CUdeviceptr address = 0;
  const CUresult result = cuMemAlloc(&address, block.bytes);
  block.start = reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
  return result;
}

void Pool::trim(std::int64_t kept_bytes) {
  std::vector<std::byte*> freed;
  {
    const std::lock_guard lock(mutex_);
    for (; spare_bytes_ > kept_bytes || spares_.size() > max_spare_blocks; spares_.pop_front()) {
      freed.push_back(spares_.front().start);
      spare_bytes_ -= spares_.front().bytes;
    }
  }
  for (std::byte* start : freed) {
    const Current current(context_);
    kind_ == Kind::pinned ? cuMemFreeHost(start) : cuMemFree(device_pointer(start));
  }
}

}  // namespace supple::cuda

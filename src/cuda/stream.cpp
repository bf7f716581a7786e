#include "cuda/stream.hpp"

#include <nvtx3/nvToolsExt.h>

#include <thread>

#include "base/error.hpp"
#include "runtime/executor.hpp"

namespace supple::cuda {
namespace {

// Waking from a sleep takes some 50 us, which after this long no longer matters.
constexpr auto longest_spin = std::chrono::milliseconds(5);
constexpr auto nap = std::chrono::microseconds(50);

constexpr int64_t largest_staged_read = 16 << 10;

}  // namespace

Stream::Stream(Device& device)
    : device_(device),
      gpu_(device.hardware()),
      handle_(create_stream(gpu_.context)),
      uploads_(gpu_),
      signals_(gpu_.pinned.allocate(sizeof(Signals))),
      control_(gpu_.memory.allocate(sizeof(Control))),
      caller_done_(create_event(gpu_.context)) {
  const Control control{new (signals_.get()) Signals{}};
  gpu_.write(control_.get(), &control, sizeof control);
}

void Stream::begin() {
  in_run_.emplace(gpu_.context);
  has_draw_ = false;
}

void Stream::end() {
  const auto leave = [](Stream* self) {
    self->in_run_.reset();
    self->gpu_.memory.trim();
    self->gpu_.pinned.trim();
  };
  const std::unique_ptr<Stream, decltype(leave)> guard(this, leave);
  synchronize();
}

void Stream::mark_busy() {
  if (!std::exchange(is_busy_, true)) gpu_.backlogs.open(this);
}

CUstream Stream::queue() {
  mark_busy();
  uploads_.send(handle());
  follows_our_kernel_ = false;
  return handle();
}

void* Stream::native_handle() { return queue(); }

void Stream::wait_for(void* native_stream) {
  const Current current(gpu_.context);
  if (cuStreamQuery(static_cast<CUstream>(native_stream)) == CUDA_SUCCESS) return;
  mark_busy();
  check(cuEventRecord(caller_done_.get(), static_cast<CUstream>(native_stream)),
        "following the caller's stream");
  check(cuStreamWaitEvent(handle(), caller_done_.get(), 0), "following the caller's stream");
}

bool Stream::take_alarm() {
  if (signals().has_alarm == 0) return false;
  constexpr std::uint32_t no = 0;
  signals().has_alarm = no;
  gpu_.write(control_.get() + offsetof(Control, has_alarm), &no, sizeof no);
  return true;
}

void Stream::synchronize() {
  if (!is_busy_) return;
  const Current current(gpu_.context);
  try {
    wait_until_idle();
  } catch (...) {
    abandon();
    throw;
  }
  mark_idle();
  if (signals().failure != Failure::none) throw_failure();
  kept_programs_.clear();
}

void Stream::wait_until_idle() {
  const auto start = std::chrono::steady_clock::now();
  queue();
  for (CUresult state; (state = cuStreamQuery(handle())) != CUDA_SUCCESS;) {
    if (state != CUDA_ERROR_NOT_READY) check(state, "running kernels");
    if (in_run_) executor().poll();
    if (std::chrono::steady_clock::now() - start > longest_spin) std::this_thread::sleep_for(nap);
  }
}

void Stream::mark_idle() {
  is_busy_ = false;
  queued_work_ = 0;
  uploads_.reset();
  gpu_.backlogs.close(this);
}

void Stream::throw_failure() {
  const Signals found = *reinterpret_cast<Signals*>(signals_.get());
  clear_failure();
  const std::string cause =
      found.failure == Failure::division_by_zero
          ? "integer division by zero"
          : fmt::format("index {} is outside [{}, {})", found.index, -found.extent, found.extent);
  if (found.token == 0) throw RunError(cause);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  throw runtime::KernelFailure(*reinterpret_cast<const runtime::Launch*>(found.token), cause);
}

void Stream::clear_failure() {
  constexpr std::uint32_t no = 0;
  signals().failure = Failure::none;
  gpu_.write(control_.get() + offsetof(Control, has_failed), &no, sizeof no);
}

void Stream::abandon() noexcept {
  end_range();
  if (!is_busy_) return;
  const Current current(gpu_.context);
  signals().is_cancelled = 1;
  try {
    // The writes still go, since the table and the arguments are taken to hold them.
    check(cuStreamSynchronize(queue()), "stopping");
    if (signals().failure != Failure::none) clear_failure();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The GPU is lost, as the next call will say.
  }
  signals().is_cancelled = 0;
  mark_idle();
}

void Stream::start_timing(const std::string& label) {
  if (!timing_start_) {
    timing_end_ = create_event(gpu_.context, true);
    timing_start_ = create_event(gpu_.context, true);
  }
  nvtxRangePushA(label.c_str());
  is_timing_ = true;
  restart_timing();
}

void Stream::restart_timing() {
  if (is_timing_) check(cuEventRecord(timing_start_.get(), queue()), "timing a kernel");
}

std::optional<double> Stream::stop_timing() {
  check(cuEventRecord(timing_end_.get(), queue()), "timing a kernel");
  end_range();
  synchronize();
  return seconds_between(timing_start_, timing_end_);
}

void Stream::end_range() {
  if (std::exchange(is_timing_, false)) nvtxRangePop();
}

void Stream::copy(std::byte* target, const std::byte* source, int64_t bytes) {
  if (bytes == 0) return;
  const Current current(gpu_.context);
  check(cuMemcpyDtoDAsync(device_pointer(target), device_pointer(source), bytes, queue()), "copying");
}

void Stream::copy_rows(std::byte* target, int64_t target_pitch, const std::byte* source, int64_t source_pitch,
                       int64_t row_bytes, int64_t rows) {
  const Current current(gpu_.context);
  const CUDA_MEMCPY2D rectangle{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                .srcDevice = device_pointer(source),
                                .srcPitch = static_cast<std::size_t>(source_pitch),
                                .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                .dstDevice = device_pointer(target),
                                .dstPitch = static_cast<std::size_t>(target_pitch),
                                .WidthInBytes = static_cast<std::size_t>(row_bytes),
                                .Height = static_cast<std::size_t>(rows)};
  // The driver may refuse pitches that it has not chosen itself.
  const CUresult result = cuMemcpy2DAsync(&rectangle, queue());
  if (result != CUDA_ERROR_INVALID_VALUE) return check(result, "copying");
  runtime::Stream::copy_rows(target, target_pitch, source, source_pitch, row_bytes, rows);
}

void Stream::write(std::byte* target, const void* host, int64_t bytes) {
  if (bytes == 0) return;
  const Current current(gpu_.context);
  if (bytes > Uploads::largest)
    return check(cuMemcpyHtoDAsync(device_pointer(target), host, bytes, queue()), "uploading");
  if (!uploads_.has_room(bytes)) synchronize();
  if (uploads_.must_precede(target, bytes)) queue();
  mark_busy();
  uploads_.add(target, host, bytes);
}

void Stream::read(void* host, const std::byte* source, int64_t bytes) {
  if (bytes > 0 && device_.recall(host, source, bytes)) return;
  // A copy to ordinary memory would wait inside the driver, where nothing can stop a run.
  const bool is_staged = bytes <= largest_staged_read;
  if (bytes == 0 || !is_staged || !uploads_.has_room(bytes)) synchronize();
  if (bytes == 0) return;
  const Current current(gpu_.context);
  void* target = is_staged ? uploads_.take(bytes) : host;
  check(cuMemcpyDtoHAsync(target, device_pointer(source), bytes, queue()), "downloading");
  synchronize();
  if (is_staged) std::memcpy(host, target, bytes);
}

}  // namespace supple::cuda

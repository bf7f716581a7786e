#pragma once

#include <utility>

#include "cuda/replays.hpp"
#include "cuda/uploads.hpp"

namespace supple::cuda {

/// A CUDA stream. stream.cpp has its waiting and its transfers, and stream_launches.cpp the rest.
class Stream final : public runtime::Stream {
 public:
  explicit Stream(Device& device);
  ~Stream() override { abandon(); }

  Gpu& gpu() const { return gpu_; }
  CUstream handle() const { return handle_.get(); }

  /// One kernel by itself. A failure in it does not say where it was.
  void launch(const Work& work);
  /// Has a plug-in queue its work.
  void call_application(const runtime::BoundKernel& kernel, const runtime::Launch& launch);
  std::byte* rival_scratch();

  void* native_handle() override;
  void begin() override;
  void end() override;
  void synchronize() override;
  void abandon() noexcept override;
  void wait_for(void* native_stream) override;
  bool take_alarm() override;
  Manner run(const runtime::Leg& leg) override;
  bool run(const runtime::Course& course) override;
  void start_timing(const std::string& label) override;
  std::optional<double> stop_timing() override;
  void copy(std::byte* target, const std::byte* source, int64_t bytes) override;
  void write(std::byte* target, const void* host, int64_t bytes) override;
  void read(void* host, const std::byte* source, int64_t bytes) override;
  void copy_rows(std::byte* target, int64_t target_pitch, const std::byte* source, int64_t source_pitch,
                 int64_t row_bytes, int64_t rows) override;

 private:
  volatile Signals& signals() const { return *reinterpret_cast<Signals*>(signals_.get()); }

  void mark_busy();
  /// Comes before anything is queued: the writes so far go first.
  CUstream queue();
  void wait_until_idle();
  void mark_idle();
  void restart_timing();
  void end_range();
  void clear_failure();
  [[noreturn]] void throw_failure();

  /// Brings the table of bases, and the draw, up to date.
  Run prepare_run(const runtime::Frame& frame, bool draws);
  void provide_arguments(Replay& replay, const Script& script);
  void launch_directly(const runtime::Leg& leg, const PlanScript& script, const std::byte* arguments,
                       const Run& run);
  void launch_step(const Step& step, const std::byte* arguments, const Run& run);
  /// Returns false if there can be none.
  bool provide_graph(Replay& replay, const Run& run, const std::function<Graph()>& build);
  void launch_graph(const Graph& graph);
  /// Keeps the host from running so far ahead that a timeout would come late.
  void pace(int64_t work);

  Device& device_;
  Gpu& gpu_;
  StreamHandle handle_;
  Uploads uploads_;
  Memory signals_;
  Memory control_;
  Memory table_;
  std::vector<std::byte*> table_on_host_;  // What the table holds, as far as that is known.
  std::size_t table_size_ = 0;
  Memory rival_scratch_;
  EventHandle caller_done_;
  EventHandle timing_start_;
  EventHandle timing_end_;

  std::optional<Current> in_run_;
  bool is_busy_ = false;
  bool follows_our_kernel_ = false;
  bool has_draw_ = false;
  bool is_timing_ = false;
  int64_t queued_work_ = 0;
  std::vector<std::shared_ptr<const runtime::Program>> kept_programs_;
};

}  // namespace supple::cuda

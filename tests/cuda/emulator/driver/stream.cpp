#include "driver/stream.hpp"

#include "driver/driver.hpp"

namespace emulator {

bool Marker::approach(int64_t& budget) const {
  while (stream && stream->done_ < count) {
    if (!stream->advance(budget)) return false;
  }
  return true;
}

void Stream::push(Work work, std::vector<Marker> after, bool programmatic) {
  if (capture) {
    require(!capture->invalidated, "the capture has already failed", CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    std::vector<Graph::Node>& nodes = capture->graph->nodes;
    std::vector<Graph::Edge> edges;
    if (!nodes.empty())
      edges.push_back({nodes.size() - 1, programmatic && nodes.back().work.kind == Work::kernel});
    nodes.push_back({std::move(work), std::move(edges)});
    return;
  }
  // The legacy stream and those that were made without CU_STREAM_NON_BLOCKING wait for each other.
  Driver& d = driver();
  if (this == d.legacy_stream.get()) {
    for (const std::shared_ptr<Stream>& other : d.all_streams) {
      if (other.get() == this || other->flags & CU_STREAM_NON_BLOCKING) continue;
      require(!other->capture, "the legacy stream would wait for a capturing one",
              CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
      after.push_back(other->end());
    }
  } else if (!(flags & CU_STREAM_NON_BLOCKING)) {
    after.push_back(d.legacy_stream->end());
  }
  queue_.push_back({std::move(work), std::move(after), programmatic && !queue_.empty()});
}

bool Stream::advance(int64_t& budget) {
  const Entry& entry = queue_.front();
  if (!running_) {
    for (const Marker& marker : entry.after) {
      if (!marker.approach(budget)) return false;
    }
    running_.emplace(entry.work, nullptr, entry.programmatic ? overlap_ : std::nullopt);
  }
  if (!running_->advance(budget)) return false;
  overlap_ = running_->overlap();
  running_.reset();
  queue_.pop_front();
  ++done_;
  return true;
}

void Stream::drop_work() {
  running_.reset();
  done_ += queue_.size();
  queue_.clear();
}

void Stream::forbid_capture(const char* what) {
  if (!capture) return;
  capture->invalidated = true;
  fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s during a capture", what);
}

}  // namespace emulator

// Entry points: streams, events and capture.

#include "driver/driver.hpp"

using namespace emulator;

namespace {

void query(Driver& d, const Marker& marker) {
  if (!d.poll(marker)) throw Fault{CUDA_ERROR_NOT_READY};
}

void synchronize(Driver& d, const Marker marker) {  // A copy, since other threads get in meanwhile.
  ++d.counts.synchronizations;
  d.wait(marker);
}

/// The end of a stream, with all that it waits for by being the legacy one.
Marker end_of(Driver& d, CUstream handle, const char* what) {
  Stream& stream = d.stream(handle);
  stream.forbid_capture(what);
  if (&stream == d.legacy_stream.get()) stream.push({});
  return stream.end();
}

}  // namespace

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return api([&](Driver& d) {
    std::erase_if(d.all_streams,
                  [](const auto& stream) { return stream.use_count() == 1 && stream->idle(); });
    *handle = d.streams.add(d.all_streams.emplace_back(std::make_shared<Stream>(flags)));
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return api([&](Driver& d) {
    d.streams.at(handle)->capture.reset();
    d.streams.remove(handle);
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return api([&](Driver& d) { query(d, end_of(d, handle, "querying a stream")); });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return api([&](Driver& d) { synchronize(d, end_of(d, handle, "synchronizing a stream")); });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned) {
  return api([&](Driver& d) {
    d.stream(handle).forbid_capture("waiting for an event");
    d.stream(handle).push({}, {d.events.at(event)->marker});
  });
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  return api(
      [&](Driver& d) { d.stream(handle).push({.kind = Work::host_call, .call = [=] { function(data); }}); });
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return api([&](Driver& d) { *handle = d.events.add(std::make_shared<Event>(Event{flags})); });
}

CUresult cuEventDestroy(CUevent handle) {
  return api([&](Driver& d) { d.events.remove(handle); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
  return api([&](Driver& d) {
    Event& event = *d.events.at(handle);
    Stream& stream = d.stream(stream_handle);
    stream.forbid_capture("recording an event, which the emulator cannot capture,");
    event.time = std::make_shared<std::chrono::steady_clock::time_point>();
    stream.push({.call = [time = event.time] { *time = std::chrono::steady_clock::now(); }});
    event.marker = stream.end();
  });
}

CUresult cuEventQuery(CUevent handle) {
  return api([&](Driver& d) { query(d, d.events.at(handle)->marker); });
}

CUresult cuEventSynchronize(CUevent handle) {
  return api([&](Driver& d) { synchronize(d, d.events.at(handle)->marker); });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return api([&](Driver& d) {
    const auto time_of = [&](CUevent handle) {
      const Event& event = *d.events.at(handle);
      require(event.time && !(event.flags & CU_EVENT_DISABLE_TIMING), "the event has no time",
              CUDA_ERROR_INVALID_HANDLE);
      if (*event.time == std::chrono::steady_clock::time_point{}) throw Fault{CUDA_ERROR_NOT_READY};
      return *event.time;
    };
    *milliseconds = std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return api([&](Driver& d) {
    Stream& stream = d.stream(handle);
    require(&stream != d.legacy_stream.get(), "the legacy stream cannot capture",
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(!stream.capture, "the stream is already capturing", CUDA_ERROR_ILLEGAL_STATE);
    stream.capture = {std::make_shared<Graph>(), mode, std::this_thread::get_id()};
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return api([&](Driver& d) {
    Stream& stream = d.stream(handle);
    require(stream.capture.has_value(), "the stream is not capturing", CUDA_ERROR_ILLEGAL_STATE);
    const Stream::Capture capture = *stream.capture;
    require(capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture.thread == std::this_thread::get_id(),
            "another thread began the capture", CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    stream.capture.reset();
    *graph = nullptr;
    if (capture.invalidated) throw Fault{CUDA_ERROR_STREAM_CAPTURE_INVALIDATED};
    *graph = d.graphs.add(capture.graph);
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return api([&](Driver& d) {
    const std::optional<Stream::Capture>& capture = d.stream(handle).capture;
    *status = !capture               ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

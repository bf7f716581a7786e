#include <nlohmann/json.hpp>

#include "observe/profiler.hpp"

namespace supple::observe {

std::string to_chrome_trace(const std::vector<Profiler::Event>& events) {
  using Json = nlohmann::json;
  std::string text = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const auto add = [&](const Json& event) {
    text += (text.back() == '[' ? "\n" : ",\n") + event.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::map<int, int64_t> bytes_by_stream;
  for (const Profiler::Event& event : events) {
    const double start = event.start * 1e6;
    add({{"name", event.site->kernel},
         {"cat", "kernel"},
         {"ph", "X"},
         {"pid", 1},
         {"tid", event.stream},
         {"ts", start},
         {"dur", event.seconds * 1e6},
         {"args", {{"nodes", event.site->nodes}, {"bytes", event.bytes}, {"operations", event.operations}}}});
    if (int64_t& shown = bytes_by_stream[event.stream]; shown != event.bytes_in_use) {
      shown = event.bytes_in_use;
      add({{"name", "memory of stream " + std::to_string(event.stream)},
           {"ph", "C"},
           {"pid", 1},
           {"ts", start},
           {"args", {{"bytes", shown}}}});
    }
  }
  return text + "\n]}\n";
}

}  // namespace supple::observe

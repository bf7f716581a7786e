#include "observe/report.hpp"

#include <nlohmann/json.hpp>

#include "observe/report_page.hpp"

namespace supple::observe {
namespace {

using Json = nlohmann::json;

Json describe(const FloatStatus& status) {
  Json faults = Json::array();
  if (status.overflow) faults.push_back("overflow");
  if (status.invalid) faults.push_back("invalid operation");
  if (status.divide_by_zero) faults.push_back("division by zero");
  return {{"faults", faults}, {"first", status.label}};
}

/// So that no name can end the script element that holds it.
std::string inside_script(const Json& value) {
  std::string text;
  for (const char c : value.dump(-1, ' ', false, Json::error_handler_t::replace))
    c == '<' ? text += "\\u003c" : text += c;
  return text;
}

}  // namespace

std::string to_report(const Profiler& profiler, const ReportFacts& facts) {
  const std::vector<Profiler::Event> all = profiler.events();
  Json launches = Json::array();
  std::map<const Profiler::Site*, std::size_t> numbers;
  for (const auto& [site, cost] : profiler.sites()) {
    numbers[site] = launches.size();
    launches.push_back({{"kernel", site->kernel},
                        {"nodes", site->nodes},
                        {"details", cost.details},
                        {"calls", cost.calls},
                        {"seconds", cost.seconds},
                        {"bytes", cost.bytes},
                        {"operations", cost.operations}});
  }

  // End to end, without the gaps that watching makes.
  Json events = Json::array();
  for (double start = 0; const Profiler::Event& event : all) {
    if (event.stream != all.back().stream || event.step != all.back().step) continue;
    events.push_back({{"launch", numbers.at(event.site)},
                      {"start", start},
                      {"seconds", event.seconds},
                      {"live", event.live_bytes}});
    start += event.seconds;
  }

  const ProfileTotals totals = profiler.totals();
  const Json profile{{"title", facts.title},
                     {"device", facts.device},
                     {"runs", totals.runs},
                     {"peak_bytes", totals.peak_bytes},
                     {"limits", facts.limits ? Json{{"operations", facts.limits->operations_per_second},
                                                    {"bytes", facts.limits->bytes_per_second}}
                                             : Json()},
                     {"status", facts.float_status ? describe(*facts.float_status) : Json()},
                     {"repairs", facts.repairs},
                     {"launches", launches},
                     {"events", events}};
  constexpr std::string_view hole = "@PROFILE@";
  std::string page = report_page;
  return page.replace(page.find(hole), hole.size(), inside_script(profile));
}

}  // namespace supple::observe

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "inputs.hpp"
#include "output.hpp"

namespace supple::cli {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// The time of each run, in milliseconds.
std::vector<double> keep_running(const Model& model, InputMaker& maker, double seconds,
                                 std::size_t max_runs) {
  const bool shows_progress = isatty(STDERR_FILENO) != 0;
  std::vector<double> times;
  NamedTensors inputs = maker.draw();
  int shown = -1;
  for (const Clock::time_point start = Clock::now(); times.size() < max_runs;) {
    const Clock::time_point before = Clock::now();
    model.run(inputs);
    times.push_back(milliseconds_since(before));
    const double done = milliseconds_since(start) / (1000 * seconds);
    if (!(0 <= done && done < 1)) break;
    if (const int percent = static_cast<int>(100 * done); shows_progress && percent != shown) {
      fmt::print(stderr, "\rtiming {:2}%", shown = percent);
    }
    if (maker.varies()) inputs = maker.draw();
  }
  if (shown >= 0) fmt::print(stderr, "\r          \r");
  return times;
}

Json describe(const std::vector<Cost>& costs) {
  Json list = Json::array();
  for (const auto& [name, details, calls, seconds, bytes, operations] : costs) {
    list.push_back({{"name", name},
                    {"details", details},
                    {"calls", calls},
                    {"seconds", seconds},
                    {"bytes", bytes},
                    {"operations", operations}});
  }
  return list;
}

/// In a run of its own, so that the times are those of the model as it was asked for.
FloatStatus check_floats(const Arguments& arguments, const NamedTensors& inputs) {
  LoadOptions options = arguments.load;
  options.check_floats = true;
  const Model model = Model::load(arguments.model, options);
  model.run(inputs);
  return model.float_status(true);
}

}  // namespace

void bench(const Arguments& arguments) {
  const Clock::time_point loading = Clock::now();
  const Model model = Model::load(arguments.model, arguments.load);
  const double load_time = milliseconds_since(loading);
  InputMaker maker(model, arguments);
  maker.try_out();

  std::vector<double> times = keep_running(model, maker, arguments.seconds, 1'000'000);
  std::ranges::sort(times);
  const auto percentile = [&](std::size_t percent) { return times[(times.size() - 1) * percent / 100]; };
  const std::int64_t plans = model.statistics().plans_built;
  if (arguments.json) {
    return print({{"load_ms", load_time},
                  {"runs", times.size()},
                  {"plans", plans},
                  {"min_ms", percentile(0)},
                  {"median_ms", percentile(50)},
                  {"p99_ms", percentile(99)}});
  }
  fmt::print(
      "loaded in {:.1f} ms; {} runs on {} plans\nmedian {:.4g} ms, fastest {:.4g} ms, 99th percentile {:.4g} "
      "ms\n",
      load_time, times.size(), plans, percentile(50), percentile(0), percentile(99));
}

void profile(const Arguments& arguments) {
  const bool is_report = arguments.out.ends_with(".html");
  if (!arguments.out.empty() && !is_report && !arguments.out.ends_with(".json"))
    throw InputError("--out must name a .html or .json file");
  Model model = Model::load(arguments.model, arguments.load);
  InputMaker maker(model, arguments);
  maker.try_out();
  const Profile profile = model.profile();
  const std::size_t runs = keep_running(model, maker, arguments.seconds, 100).size();
  if (is_report) {
    ReportFacts facts = profile.facts();
    facts.title = std::filesystem::path(arguments.model).filename();
    const NamedTensors inputs = maker.draw();
    model.close();
    if (!facts.float_status) facts.float_status = check_floats(arguments, inputs);
    profile.save(arguments.out, facts);
  } else if (!arguments.out.empty()) {
    profile.save(arguments.out);
  }
  if (!arguments.json) return fmt::print("{} runs: {}", runs, profile.table());
  const ProfileTotals totals = profile.totals();
  print({{"runs", runs},
         {"seconds", totals.seconds},
         {"peak_bytes", totals.peak_bytes},
         {"kernels", describe(totals.kernels)},
         {"launches", describe(totals.launches)},
         {"nodes", describe(totals.nodes)}});
}

}  // namespace supple::cli

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "inputs.hpp"
#include "output.hpp"

namespace supple::cli {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

Json describe(const std::vector<TensorInfo>& infos) {
  Json list = Json::array();
  for (const auto& [name, dtype, declared] : infos) {
    Json shape = declared ? Json::array() : Json();
    for (const auto& [size, label] : declared.value_or(std::vector<Dimension>())) {
      shape.push_back(size ? Json(*size) : label.empty() ? Json() : Json(label));
    }
    list.push_back({{"name", name}, {"dtype", dtype ? Json(name_of(*dtype)) : Json()}, {"shape", shape}});
  }
  return list;
}

void print_infos(const char* role, const std::vector<TensorInfo>& infos) {
  for (const auto& [name, dtype, declared] : infos) {
    std::vector<std::string> sizes;
    for (const auto& [size, label] : declared.value_or(std::vector<Dimension>{{{}, "..."}})) {
      sizes.push_back(size ? std::to_string(*size) : label.empty() ? "?" : printable(label));
    }
    fmt::print("{:<9}{}: {} [{}]\n", role, printable(name), dtype ? name_of(*dtype) : "?",
               fmt::join(sizes, ", "));
  }
}

/// The first few elements.
Json preview(const Tensor& tensor) {
  Json values = Json::array();
  for (std::int64_t i = 0; i < std::min<std::int64_t>(tensor.size(), 6); ++i) {
    visit_type(tensor.type(), [&]<class T>(T) {
      if constexpr (std::is_class_v<T>) {
        values.push_back(widen(tensor.values<T>()[i]));
      } else {
        values.push_back(tensor.values<T>()[i]);
      }
    });
  }
  return values;
}

void print_output(const Json& output) {
  std::string text;
  for (const Json& value : output["first"]) {
    text += " " + (value.is_number_float() ? fmt::format("{:.6g}", value.get<double>()) : value.dump());
  }
  if (output["size"] > output["first"].size()) text += " ...";
  if (output.contains("file")) text += " -> " + printable(output["file"].get<std::string>());
  fmt::print("{}: {} [{}]{}\n", printable(output["name"].get<std::string>()),
             output["dtype"].get<std::string>(), fmt::join(output["shape"].get<Tensor::Shape>(), ", "), text);
}

}  // namespace

void inspect(const Arguments& arguments) {
  const Model model = Model::load(arguments.model, arguments.load);
  if (arguments.stage || arguments.dot) {
    const bool has_examples =
        !arguments.inputs.empty() || !arguments.dims.empty() || !arguments.shapes.empty();
    const std::string listing =
        model.inspect(arguments.stage.value_or(Stage::optimized), arguments.dot,
                      has_examples ? InputMaker(model, arguments).draw() : NamedTensors());
    return arguments.json ? print({{"listing", listing}}) : fmt::print("{}", listing);
  }
  if (arguments.json) {
    return print({{"inputs", describe(model.inputs())},
                  {"optional_inputs", describe(model.optional_inputs())},
                  {"outputs", describe(model.outputs())},
                  {"metadata", model.metadata()}});
  }
  print_infos("input", model.inputs());
  print_infos("optional", model.optional_inputs());
  print_infos("output", model.outputs());
  for (const auto& [key, value] : model.metadata())
    fmt::print("metadata {}: {:.200}\n", printable(key), printable(value));
}

void run(const Arguments& arguments) {
  const Model model = Model::load(arguments.model, arguments.load);
  const NamedTensors inputs = InputMaker(model, arguments).given();
  if (!arguments.out.empty()) std::filesystem::create_directories(arguments.out);

  const auto trace = arguments.trace ? std::optional(model.trace()) : std::nullopt;
  const auto print_trace = [&](std::FILE* stream) {
    for (const std::string& line : trace ? trace->lines() : std::vector<std::string>())
      fmt::print(stream, "{}\n", line);
  };
  NamedTensors outputs;
  try {
    outputs = model.run(inputs, {.timeout = arguments.timeout});
  } catch (const Error&) {
    print_trace(arguments.json ? stderr : stdout);
    throw;
  }

  Json result{{"outputs", Json::array()}};
  std::set<std::string> taken;
  for (const auto& [name, tensor] : outputs) {
    Json output{{"name", name},
                {"dtype", name_of(tensor.type())},
                {"shape", tensor.shape()},
                {"size", tensor.size()},
                {"first", preview(tensor)}};
    if (!arguments.out.empty()) {
      std::string stem = safe_file_name(name);
      for (int copy = 2; !taken.insert(stem).second; ++copy)
        stem = fmt::format("{}-{}", safe_file_name(name), copy);
      const std::filesystem::path file = std::filesystem::path(arguments.out) / (stem + ".npy");
      write_tensor(file, tensor);
      output["file"] = file.string();
    }
    result["outputs"].push_back(std::move(output));
  }
  if (trace) result["trace"] = trace->lines();
  if (arguments.json) return print(result);
  print_trace(stdout);
  for (const Json& output : result["outputs"]) print_output(output);
}

void bench(const Arguments& arguments) {
  constexpr std::size_t max_runs = 1'000'000;
  const Clock::time_point loading = Clock::now();
  const Model model = Model::load(arguments.model, arguments.load);
  const double load_time = milliseconds_since(loading);
  InputMaker maker(model, arguments);
  maker.try_out();

  const bool shows_progress = isatty(STDERR_FILENO) != 0;
  std::vector<double> times;
  NamedTensors inputs = maker.draw();
  int shown = -1;
  for (const Clock::time_point start = Clock::now(); times.size() < max_runs;) {
    const Clock::time_point before = Clock::now();
    model.run(inputs);
    times.push_back(milliseconds_since(before));
    const double done = milliseconds_since(start) / (1000 * arguments.seconds);
    if (!(0 <= done && done < 1)) break;
    if (const int percent = static_cast<int>(100 * done); shows_progress && percent != shown) {
      fmt::print(stderr, "\rtiming {:2}%", shown = percent);
    }
    if (maker.varies()) inputs = maker.draw();
  }
  if (shown >= 0) fmt::print(stderr, "\r          \r");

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

}  // namespace supple::cli

#include <cmath>
#include <set>

#include "inputs.hpp"
#include "output.hpp"

namespace supple::cli {
namespace {

Json element(const Tensor& tensor, std::int64_t index) {
  if (tensor.type() == DataType::string) return tensor.values<String>()[index].view();
  return visit_type(tensor.type(), [&]<class T>(T) -> Json {
    if constexpr (std::is_class_v<T>) {
      return widen(tensor.values<T>()[index]);
    } else {
      return tensor.values<T>()[index];
    }
  });
}

/// The first few elements, or those of each of the first few items.
Json preview(const Tensor& tensor) {
  Json values = Json::array();
  const std::vector items = is_container(tensor.type()) ? items_of(tensor) : std::vector<Tensor>();
  for (std::int64_t i = 0; i < std::min<std::int64_t>(tensor.size(), 6); ++i)
    values.push_back(items.empty() ? element(tensor, i) : preview(items[i]));
  return values;
}

void print_output(const Json& output) {
  if (output["dtype"].is_null())
    return fmt::print("{}: none\n", printable(output["name"].get<std::string>()));
  std::string text;
  for (const Json& value : output["first"]) {
    text += " " + (value.is_number_float() ? fmt::format("{:.6g}", value.get<double>())
                                           : value.dump(-1, ' ', true, Json::error_handler_t::replace));
  }
  if (output["size"] > output["first"].size()) text += " ...";
  if (output.contains("file")) text += " -> " + printable(output["file"].get<std::string>());
  fmt::print("{}: {} [{}]{}\n", printable(output["name"].get<std::string>()),
             output["dtype"].get<std::string>(), fmt::join(output["shape"].get<Tensor::Shape>(), ", "), text);
}

/// Of the finite elements, and how many others there are.
Json range_of(const Tensor& tensor) {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  std::int64_t others = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double value =
        is_container(tensor.type()) || !element(tensor, i).is_number() ? 0 : element(tensor, i).get<double>();
    low = std::isfinite(value) ? std::min(low, value) : low;
    high = std::isfinite(value) ? std::max(high, value) : high;
    others += std::isfinite(value) ? 0 : 1;
  }
  return {{"dtype", name_of(tensor.type())},
          {"shape", tensor.shape()},
          {"min", low},
          {"max", high},
          {"not_finite", others}};
}

/// A fused kernel does not keep a node's inputs, so a second run fetches them.
Json describe_status(const Model& model, const NamedTensors& inputs, std::optional<Dump>& dump) {
  const FloatStatus status = model.float_status(true);
  Json result{{"overflow", status.overflow},
              {"invalid", status.invalid},
              {"divide_by_zero", status.divide_by_zero},
              {"node", status.label.empty() ? Json() : Json(status.node)},
              {"label", status.label},
              {"inputs", Json::array()}};
  if (status.label.empty() || status.label.starts_with("input ") || status.label.starts_with("weight "))
    return result;
  if (dump) dump->stop();
  bool has_faulted = false;  // In a loop, the trip to show is the first that goes wrong.
  const Subscription watching = model.watch(status.label, [&](const NodeValues& values) {
    if (has_faulted) return;
    result["inputs"].clear();
    for (const Tensor& input : values.inputs) result["inputs"].push_back(input ? range_of(input) : Json());
    for (const Tensor& output : values.outputs)
      has_faulted = has_faulted || (output && range_of(output)["not_finite"] > 0);
  });
  model.run(inputs);
  return result;
}

void print_status(const Json& status) {
  std::vector<std::string> faults;
  for (const char* fault : {"overflow", "invalid", "divide_by_zero"}) {
    if (status[fault]) faults.emplace_back(fault);
  }
  fmt::print("float status: {}\n", faults.empty() ? "clear" : fmt::format("{}", fmt::join(faults, ", ")));
  if (status["node"].is_null()) return;
  fmt::print(fmt::runtime(status["inputs"].empty() ? "first NaN in {}\n" : "first at {}\n"),
             status["label"].get<std::string>());
  for (int index = 0; const Json& input : status["inputs"]) {
    if (++index; input.is_null()) continue;
    fmt::print("  input {}: {} [{}] from {:.6g} to {:.6g}, {} not finite\n", index - 1,
               input["dtype"].get<std::string>(), fmt::join(input["shape"].get<Tensor::Shape>(), ", "),
               input["min"].get<double>(), input["max"].get<double>(),
               input["not_finite"].get<std::int64_t>());
  }
}

}  // namespace

void run(const Arguments& arguments) {
  const Model model = Model::load(arguments.model, arguments.load);
  const NamedTensors inputs = InputMaker(model, arguments).given();
  if (!arguments.out.empty()) std::filesystem::create_directories(arguments.out);

  std::optional<Dump> dump;
  if (!arguments.dump.empty())
    dump = model.dump(arguments.dump, arguments.out.empty() ? "dump" : arguments.out);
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
    if (!tensor) {
      result["outputs"].push_back({{"name", name}, {"dtype", nullptr}});
      continue;
    }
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
  if (arguments.load.check_floats) result["float_status"] = describe_status(model, inputs, dump);
  if (arguments.load.precision) result["repairs"] = model.repairs();
  if (dump) result["dump"] = dump->files();
  if (arguments.json) return print(result);
  print_trace(stdout);
  for (const Json& output : result["outputs"]) print_output(output);
  if (result.contains("float_status")) print_status(result["float_status"]);
  for (const Json& node : result["repairs"]) fmt::print("repaired {}\n", printable(node.get<std::string>()));
  for (const Json& file : result["dump"]) fmt::print("dumped {}\n", printable(file.get<std::string>()));
}

}  // namespace supple::cli

#include <set>

#include "inputs.hpp"
#include "output.hpp"

namespace supple::cli {
namespace {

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
  if (dump) result["dump"] = dump->files();
  if (arguments.json) return print(result);
  print_trace(stdout);
  for (const Json& output : result["outputs"]) print_output(output);
  for (const Json& file : result["dump"]) fmt::print("dumped {}\n", printable(file.get<std::string>()));
}

}  // namespace supple::cli

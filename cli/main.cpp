#include <CLI/CLI.hpp>

#include <iostream>

#include "arguments.hpp"

namespace supple::cli {
namespace {

CLI::App& add_command(CLI::App& app, Arguments& arguments, const char* name, const char* description,
                      void (*action)(const Arguments&)) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.add_option("model", arguments.model, "An ONNX file")->required();
  command.add_option("inputs", arguments.inputs,
                     "name=file.npy, name=file.pb, or name=number to fill the input");
  command.add_flag("--json", arguments.json, "Print the result as JSON");

  LoadOptions& load = arguments.load;
  CLI::Option_group& group = *command.add_option_group("Loading");
  group.add_option("--device", load.device, "Where to run")->capture_default_str();
  group.add_option("--threads", load.threads, "By default, as many as the process may use");
  group.add_flag("!--no-optimize", load.optimize, "Turn off fusion and rewriting");
  group.add_flag("!--no-prefetch", load.prefetch, "Do not fetch weights ahead of their use");
  group.add_option_function<std::string>(
      "--precision", [&load](const std::string& name) { load.precision = parse_precision(name); },
      "float32, float16 or bfloat16");
  group.add_flag_callback(
      "--check-floats", [&load] { load.check_floats = true; }, "Keep the float status; `run` prints it");
  group.add_flag("--skip-padding", load.skip_padding,
                 "Leave out masked tokens even where an output shows it");
  group
      .add_option("--last-position", load.last_position,
                  "An output to give for the last position only; may be repeated")
      ->allow_extra_args(false);
  group.add_option("--seed", load.seed, "For random operators; random by default");
  group.add_option("--memory-limit", load.memory_limit, "Such as 512MiB")->transform(CLI::AsSizeValue(true));
  group.add_option("--plugin,--plugins", load.plugins, "A library of custom operators; may be repeated")
      ->allow_extra_args(false);
  group.add_option("--failure-dump", load.failure_dump,
                   "A folder for the arguments and inputs of a kernel that fails");
  command.callback([&arguments, action] { action(arguments); });
  return command;
}

void add_sizes(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--dim", arguments.dims, "name=size or name=low..high, for a named dimension; 1 by default")
      ->allow_extra_args(false);
  command.add_option("--shape", arguments.shapes, "input=2x576, for an input whose dimensions have no names")
      ->allow_extra_args(false);
}

int parse_and_run(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Runs ONNX models, and shows what they do.", "supple");
  app.set_version_flag("--version", version());
  app.require_subcommand(1);

  CLI::App& inspecting =
      add_command(app, arguments, "inspect", "Show a model's inputs, outputs and stages", inspect);
  add_sizes(inspecting, arguments);
  inspecting
      .add_option_function<std::string>(
          "--stage",
          [&](const std::string& name) {
            arguments.stage = name == "imported"  ? Stage::imported
                              : name == "program" ? Stage::program
                                                  : Stage::optimized;
          },
          "List the model at this stage")
      ->check(CLI::IsMember({"imported", "optimized", "program"}));
  inspecting.add_flag("--dot", arguments.dot, "Write the graph in Graphviz's language");

  CLI::App& running = add_command(app, arguments, "run", "Run a model once", run);
  add_sizes(running, arguments);
  running.add_option("--out", arguments.out, "A folder for the outputs, as .npy files");
  running.add_flag("--trace", arguments.trace, "Print a line for each region and kernel");
  running.add_option("--dump", arguments.dump,
                     "Write the tensors of the nodes that match this pattern, into --out or ./dump");
  running.add_option("--timeout", arguments.timeout, "In seconds");

  CLI::App& timing =
      add_command(app, arguments, "bench", "Time a model, making up the inputs not given", bench);
  add_sizes(timing, arguments);
  timing.add_option("--seconds", arguments.seconds, "How long to keep running")->capture_default_str();

  CLI::App& profiling = add_command(app, arguments, "profile", "Show where a model's time goes", profile);
  add_sizes(profiling, arguments);
  profiling.add_option("--out", arguments.out, "A .html report, or a .json trace for Perfetto");
  profiling.add_option("--seconds", arguments.seconds, "How long to keep running")->capture_default_str();

  CLI::App& listing = *app.add_subcommand("operators", "List the built-in operators");
  listing.add_flag("--json", arguments.json, "Print the result as JSON");
  listing.callback([&] { operators(arguments); });

  CLI11_PARSE(app, argc, argv);
  return 0;
}

}  // namespace
}  // namespace supple::cli

int main(int argc, char** argv) try {
  const int status = supple::cli::parse_and_run(argc, argv);
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write the result");
  return status;
} catch (const std::exception& error) {
  std::cerr << "supple: " << error.what() << '\n';
  return 1;
}

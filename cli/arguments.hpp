#pragma once

#include <supple/supple.hpp>

namespace supple::cli {

/// The command line, parsed. Each command uses its own part.
struct Arguments {
  std::string model;
  LoadOptions load;
  bool json = false;

  std::vector<std::string> inputs;  ///< name=file or name=number
  std::vector<std::string> dims;    ///< name=size or name=low..high
  std::vector<std::string> shapes;  ///< input=2x3

  std::optional<Stage> stage;
  bool dot = false;
  std::string out;
  bool trace = false;
  std::string dump;
  std::optional<double> timeout;
  double seconds = 2;
};

void inspect(const Arguments& arguments);
void run(const Arguments& arguments);
void bench(const Arguments& arguments);
void profile(const Arguments& arguments);
void operators(const Arguments& arguments);

}  // namespace supple::cli

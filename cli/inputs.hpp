#pragma once

#include <random>

#include "arguments.hpp"

namespace supple::cli {

/// A model's inputs: those on the command line, and made-up ones for the rest.
class InputMaker {
 public:
  InputMaker(const Model& model, const Arguments& arguments);

  /// Only the inputs that the command line gives.
  NamedTensors given();
  /// All inputs, with a size drawn from each range.
  NamedTensors draw();
  /// Whether two draws can differ in shape.
  bool varies() const;

  /// Runs the model once, and settles on made-up integers that it accepts.
  void try_out();

 private:
  struct Range {
    std::int64_t low = 0;
    std::int64_t high = 0;
  };

  NamedTensors make(bool invent);
  Tensor::Shape shape_of(const TensorInfo& info, const std::map<std::string, std::int64_t>& sizes) const;

  const Model& model_;
  std::vector<TensorInfo> infos_;
  std::map<std::string, Tensor> files_;
  std::map<std::string, std::string> literals_;
  std::map<std::string, Range> dims_;
  std::map<std::string, Tensor::Shape> shapes_;
  std::int64_t made_up_integer_ = 1;
  std::mt19937_64 random_{0};  // Seeded, so that timings repeat.
};

}  // namespace supple::cli

#include "onnx/old_opsets.hpp"

#include "base/error.hpp"

namespace supple::onnx {

void admit_old_node(std::string_view op_type, ops::Attributes& attributes) {
  // The first opset in which each has the inputs, defaults and meaning that it has in opset 7.
  static constexpr std::pair<std::string_view, int> changes[] = {{"BatchNormalization", 7},
                                                                 {"Cast", 6},
                                                                 {"Concat", 4},
                                                                 {"Dropout", 7},
                                                                 {"GlobalLpPool", 2},
                                                                 {"GRU", 7},
                                                                 {"LpPool", 2},
                                                                 {"LSTM", 7},
                                                                 {"Pad", 2},
                                                                 {"PRelu", 7},
                                                                 {"Reshape", 5},
                                                                 {"RNN", 7},
                                                                 {"Selu", 6},
                                                                 {"Split", 2},
                                                                 {"Tile", 6},
                                                                 {"Upsample", 7}};
  for (const auto& [name, opset] : changes) {
    require<UnsupportedError>(name != op_type || attributes.opset() >= opset,
                              "its form before opset {}, which onnx.version_converter can update", opset);
  }
  attributes.ignore("consumed_inputs");
  // With no `axis`, the old broadcasting is a special case of the new.
  attributes.ignore("broadcast");
}

}  // namespace supple::onnx

#include "ops/ml/lists.hpp"

namespace supple::ops {

void add_machine_learning(Registry& ops) {
  ml::add_encoders(ops);
  ml::add_linear_models(ops);
  ml::add_preprocessing(ops);
  ml::add_trees(ops);
}

}  // namespace supple::ops

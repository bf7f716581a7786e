target_sources(supple_ops PRIVATE
  encoders.cpp family.cpp forest.cpp linear_models.cpp lists.cpp preprocessing.cpp scores.cpp trees.cpp)

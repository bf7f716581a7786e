target_sources(supple_ops PRIVATE
  attention.cpp family.cpp fusions.cpp group_query_attention.cpp normalization.cpp standard.cpp)

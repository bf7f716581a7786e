target_sources(supple_cpu PRIVATE
  block_product.cpp block_tile.cpp integer_product.cpp integer_rows.cpp integer_tile.cpp
  requantization.cpp step_loops.cpp)

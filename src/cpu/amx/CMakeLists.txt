target_sources(supple_cpu PRIVATE permission.cpp tile.cpp)

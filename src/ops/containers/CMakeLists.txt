target_sources(supple_ops PRIVATE containers.cpp maps.cpp sequences.cpp)

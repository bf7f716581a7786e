target_sources(supple_ops PRIVATE family.cpp)

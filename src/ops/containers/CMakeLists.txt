target_sources(supple_ops PRIVATE ../conversions.cpp ../host.cpp family.cpp)

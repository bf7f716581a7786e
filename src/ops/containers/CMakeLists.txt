target_sources(supple_ops PRIVATE ../conversions.cpp ../host.cpp containers.cpp maps.cpp sequences.cpp)

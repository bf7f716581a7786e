supple_layer(passes SOURCES dead_code.cpp pipeline.cpp USES supple_ir)

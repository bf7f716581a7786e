supple_layer(lower
  SOURCES assemble.cpp emit_arithmetic.cpp emit_heavy.cpp emit_movement.cpp emit_selection.cpp
          emit_services.cpp emit_status.cpp emitter.cpp layout.cpp lower.cpp memory_plan.cpp placement.cpp sizes.cpp
  USES supple_ir supple_runtime)

supple_layer(ir
  SOURCES axis_groups.cpp build_control.cpp build_elementwise.cpp build_heavy.cpp build_selection.cpp
          build_views.cpp contents.cpp dim.cpp form.cpp graph.cpp module.cpp print.cpp symbols.cpp verify.cpp
  USES supple_base)

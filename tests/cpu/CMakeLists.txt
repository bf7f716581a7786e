supple_test(cpu SOURCES formulas_test.cpp lines_test.cpp map_test.cpp moves_test.cpp USES supple_cpu)
add_subdirectory(matrix)

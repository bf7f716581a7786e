add_subdirectory(matrix)

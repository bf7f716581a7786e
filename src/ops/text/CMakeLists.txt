target_sources(supple_ops PRIVATE ngrams.cpp numbers.cpp splitting.cpp strings.cpp)
target_link_libraries(supple_ops PRIVATE re2::re2 utf8proc::utf8proc)

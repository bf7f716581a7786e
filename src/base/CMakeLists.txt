supple_layer(base
  SOURCES custom_node.cpp elements.cpp error.cpp futex.cpp mapped_file.cpp memory.cpp mutex.cpp npy.cpp
          objects.cpp tensor.cpp thread_pool.cpp weight.cpp
  USES fmt::fmt Threads::Threads utf8proc::utf8proc)

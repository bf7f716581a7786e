target_sources(supple_cpu PRIVATE
  arena.cpp attention.cpp balance.cpp channelwise.cpp conv.cpp crossed.cpp crossed_loops.cpp
  epilogue.cpp finish.cpp fourier.cpp fourier_loops.cpp hand_made.cpp kernels.cpp matmul.cpp mirrored.cpp other_types.cpp packed_words.cpp panels.cpp patches.cpp pool.cpp
  product.cpp schedule.cpp spans.cpp sparse.cpp sparse_loops.cpp tile.cpp weighting.cpp window_rows.cpp windows.cpp
  winograd.cpp winograd_filter.cpp winograd_transforms.cpp)

#pragma once

#include "cuda/kernels/formulas.cuh"
#include "cuda/kernels/walk.cuh"

namespace supple::cuda {

/// Where in the data each position leads. A pack has more than one element only if they share their indices.
template <int rank, int count, class... Indices>
struct Route {
  static constexpr int pack_size = count;
  static constexpr int indices = sizeof...(Indices);

  /// Calls `work(piece)` with the data's start moved by the indices, or null if one is out of range.
  template <class Word>
  static void follow(const RouteArguments& arguments, const Run& run, const auto& work) {
    const IndexedAxis* axes = &after<IndexedAxis>(arguments);
    const auto& walk = *reinterpret_cast<const Walk<rank, 1 + indices>*>(axes + indices);
    walk.template for_each_piece<count>(run, [&](Piece<1 + indices> piece) {
      int64_t move = 0;
      bool is_inside = true;
      int i = 0;
      [[maybe_unused]] const auto add = [&](int64_t index) {
        const auto [extent, stride] = axes[i++];
        if (index < -extent || index >= extent) {
          fail(run, Failure::index_out_of_range, index, extent);
          is_inside = false;
        }
        move += (index < 0 ? index + extent : index) * stride;
      };
      (add(*reinterpret_cast<const Indices*>(piece.starts[1 + i])), ...);
      piece.starts[0] = is_inside ? piece.starts[0] + move * int64_t{sizeof(Word)} : nullptr;
      work(piece);
    });
  }
};

template <class Route, class Word>
void gather(const RouteArguments& arguments, const Run& run) {
  constexpr int count = Route::pack_size;
  Word* const output = run.resolve<Word>(arguments.dense);
  Route::template follow<Word>(arguments, run, [&](const auto& piece) {
    store(piece.starts[0] != nullptr ? piece.template load<Word, count, 0>().pack() : Pack<Word, count>{},
          output + piece.index, 1, piece.valid);
  });
}

template <class Route, class Word, ScatterPass pass>
void scatter(const RouteArguments& arguments, const Run& run) {
  const Word* const updates = run.resolve<const Word>(arguments.dense);
  const Word* const data = run.resolve<const Word>(arguments.data);
  auto* const winners = run.resolve<unsigned long long>(arguments.winners);
  Route::template follow<Word>(arguments, run, [&](const auto& piece) {
    auto* const target = reinterpret_cast<Word*>(piece.starts[0]);
    if (target == nullptr) return;
    unsigned long long& winner = winners[target - data];
    if constexpr (pass == ScatterPass::clear) winner = 0;
    if constexpr (pass == ScatterPass::bid) atomicMax(&winner, piece.index);
    if constexpr (pass == ScatterPass::store) {
      if (winner == piece.index) *target = updates[piece.index];
    }
  });
}

/// `Word` has the bits of a `T`. Updates that meet are combined in no fixed order.
template <class Route, class T, class Word, class Combine>
void scatter_combining(const RouteArguments& arguments, const Run& run) {
  const T* const updates = run.resolve<const T>(arguments.dense);
  Route::template follow<T>(arguments, run, [&](const auto& piece) {
    auto* const target = reinterpret_cast<Word*>(piece.starts[0]);
    if (target == nullptr) return;
    const T update = updates[piece.index];
    Word seen = *target;
    for (Word assumed = ~seen; assumed != seen;) {
      assumed = seen;
      const T combined = Combine()(__builtin_bit_cast(T, assumed), update);
      seen = atomicCAS(target, assumed, __builtin_bit_cast(Word, combined));
    }
  });
}

}  // namespace supple::cuda

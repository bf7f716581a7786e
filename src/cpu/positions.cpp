// The kernels that find positions: Locate, Top and Search.

#include <bit>
#include <cmath>
#include <cstring>
#include <string>

#include "cpu/compute_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "math/selection.hpp"

namespace supple::cpu {
namespace {

/// A bit for each of 64 bytes, set unless the byte is 0.
std::uint64_t pack_bits(const std::uint8_t* bytes) {
  constexpr std::uint64_t low_bits = 0x7F7F7F7F7F7F7F7F;
  std::uint64_t bits = 0;
#pragma GCC unroll 8
  for (int first = 0; first < 64; first += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes + first, sizeof word);
    const std::uint64_t high_bits = (((word & low_bits) + low_bits) | word) & ~low_bits;
    bits |= (high_bits * 0x0002040810204081 >> 56) << first;  // The product lines them up in the top byte.
  }
  return bits;
}

struct Locate {
  using Parameters = math::Locate;

  static Parameters bind(const Parameters& work, runtime::Binder& /*binder*/) { return work; }

  static void launch(const Parameters& work, Stream& stream) {
    int64_t elements = 1;
    for (const int64_t size : work.sizes) elements *= size;
    const int64_t last = work.sizes.size - 1;
    auto* output = stream.resolve<int64_t>(work.output);
    find(stream.resolve<const std::uint8_t>(work.input), elements, output + last * work.count, work.count);
    parallel_for(stream.pool(), work.count, static_cast<double>(last * work.count),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t axis = last; axis > 0; --axis) {
                     int64_t* positions = output + axis * work.count + begin;
                     split(positions, end - begin, work.sizes[axis], positions - work.count);
                   }
                 });
  }

  static std::string describe(const Parameters& work) {
    return fmt::format("sizes={} count={}", to_string(std::span(work.sizes.begin(), work.sizes.end())),
                       work.count);
  }

 private:
  static void find(const std::uint8_t* mask, int64_t elements, int64_t* positions, int64_t count) {
    int64_t found = 0;
    int64_t first = 0;
    for (; first + 64 <= elements; first += 64) {
      for (std::uint64_t bits = pack_bits(mask + first); bits != 0 && found < count; bits &= bits - 1) {
        positions[found++] = first + std::countr_zero(bits);
      }
    }
    for (; first < elements && found < count; ++first) {
      positions[found] = first;
      found += mask[first] != 0 ? 1 : 0;
    }
    std::fill(positions + found, positions + count, 0);
  }

  /// Leaves the remainders by `size` in place. Neighbours mostly have one quotient, which spares divisions.
  static void split(int64_t* positions, int64_t count, int64_t size, int64_t* quotients) {
    int64_t quotient = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t position = positions[i];
      if (static_cast<std::uint64_t>(position - quotient * size) >= static_cast<std::uint64_t>(size)) {
        quotient = position / size;
      }
      positions[i] = position - quotient * size;
      quotients[i] = quotient;
    }
  }
};

/// Unsigned integers in the order of the elements: the two zeros are equal, and so are all NaNs, which come
/// last.
template <class T>
auto ordered_bits(T x) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr Bits sign = Bits{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Bits>(x + T{0});
    return std::isnan(x) ? ~Bits{0} : bits ^ (-(bits / sign) | sign);
  } else {
    return static_cast<Bits>(x) ^ (std::is_signed_v<T> ? sign : 0);
  }
}

/// Up to so many winners are kept in order all along.
constexpr int64_t few = 8;

__extension__ using WideEntry = unsigned __int128;

/// Picks from one row. An `Entry` has an element's rank above its position, so that the least entry wins.
template <class T, class Entry, bool largest>
class Picker {
 public:
  /// `entries` has room for `capacity`, which exceeds `work.count` unless that is `few` or the whole row.
  static void pick_rows(const math::Top& work, int64_t rows, const void* input, void* entries,
                        int64_t capacity, int64_t* output) {
    for (int64_t row = 0; row < rows; ++row, output += work.count) {
      auto* best = static_cast<Entry*>(entries);
      const Picker picker(static_cast<const T*>(input) + row * work.columns, work.columns, work.count, best);
      work.count <= few ? picker.insert_each() : picker.collect(capacity, work.sorted);
      for (int64_t i = 0; i < work.count; ++i) output[i] = position_of(best[i]);
    }
  }

 private:
  static constexpr int64_t group = 16;
  static constexpr int position_bits = 4 * sizeof(Entry);

  Picker(const T* row, int64_t columns, int64_t count, Entry* best)
      : row_(row), columns_(columns), count_(count), best_(best) {}

  static int64_t position_of(Entry entry) {
    return static_cast<int64_t>(entry & ((Entry{1} << position_bits) - 1));
  }

  Entry entry_at(int64_t position) const {
    const auto bits = ordered_bits(row_[position]);
    return Entry{largest ? ~bits : bits} << position_bits | static_cast<Entry>(position);
  }

  /// Calls `take` for the entries from `first` on that beat `worst`, which it may change. Most groups of a
  /// long row have none, and for 32-bit elements a few vector comparisons show that.
  template <class Take>
  void scan(int64_t first, const Entry& worst, const Take& take) const {
    const T* row = row_;
    for (const int64_t columns = columns_; first < columns; first += group) {
      const auto loses = [bar = row[position_of(worst)]](T x) { return largest ? x <= bar : x >= bar; };
      if (sizeof(T) == 4 && first + group <= columns) {
        int losers = 0;
        for (int i = 0; i < group; ++i) losers += loses(row[first + i]) ? 1 : 0;
        if (losers == group) continue;
      }
      const int64_t end = std::min(first + group, columns);
#pragma GCC unroll 4
      for (int64_t i = first; i < end; ++i) {
        if (loses(row[i])) continue;
        if (const Entry entry = entry_at(i); entry < worst) take(entry);
      }
    }
  }

  /// Keeps the best so far in order, with no branch that depends on where a new one belongs.
  void insert_each() const {
    const auto insert = [best = best_](Entry entry, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        const Entry held = best[i];
        best[i] = entry < held ? entry : held;
        entry ^= held ^ best[i];
      }
      return entry;
    };
    const int64_t count = count_;
    for (int64_t i = 0; i < count; ++i) best_[i] = insert(entry_at(i), i);
    // So early, an element is about as likely to get in as not, and testing it would not pay.
    const int64_t early = std::min(columns_, 8 + 2 * count);
    for (int64_t i = count; i < early; ++i) insert(entry_at(i), count);
    scan(early, best_[count - 1], [&](Entry entry) { insert(entry, count); });
  }

  /// Gathers candidates, and cuts them back to the best whenever their room is full.
  void collect(int64_t capacity, bool sorted) const {
    int64_t held = std::min(capacity, columns_);
    for (int64_t i = 0; i < held; ++i) best_[i] = entry_at(i);
    Entry worst = 0;
    const auto cut = [&] {
      std::nth_element(best_, best_ + count_ - 1, best_ + held);
      held = count_;
      worst = best_[count_ - 1];
    };
    cut();
    scan(capacity, worst, [&](Entry entry) {
      best_[held++] = entry;
      if (held == capacity) cut();
    });
    if (held > count_) cut();
    if (sorted) std::sort(best_, best_ + count_);
  }

  const T* row_;
  int64_t columns_;
  int64_t count_;
  Entry* best_;
};

struct Top {
  using Parameters = math::Top;
  using PickRows = decltype(&Picker<float, std::uint64_t, true>::pick_rows);

  struct Args {
    Parameters work;
    PickRows pick_rows;
    int64_t capacity;
    int64_t scratch_stride;  ///< Each range of rows works in the scratch memory of its first.
    math::Address scratch;
  };

  static Args bind(const Parameters& work, runtime::Binder& binder) {
    const bool is_narrow = size_of(work.type) == 4 && work.columns <= UINT32_MAX;
    const PickRows pick_rows = with_compute_type(work.type, [&]<class T>(T) {
      if constexpr (sizeof(T) == 4) {
        if (is_narrow) return picker<T, std::uint64_t>(work.largest);
      }
      return picker<T, WideEntry>(work.largest);
    });
    const int64_t capacity = work.count <= few ? work.count : std::min(2 * work.count, work.columns);
    const int64_t stride = capacity * (is_narrow ? 8 : 16);
    return {work, pick_rows, capacity, stride, binder.scratch(work.rows * stride)};
  }

  static void launch(const Args& args, Stream& stream) {
    const Parameters& work = args.work;
    const double each = 0.3 * static_cast<double>(work.columns) + 30 * static_cast<double>(work.count);
    parallel_for(
        stream.pool(), work.rows, each * static_cast<double>(work.rows), [&](int64_t begin, int64_t end) {
          args.pick_rows(work, end - begin,
                         stream.resolve<void>(work.input + begin * work.columns * size_of(work.type)),
                         stream.resolve<void>(args.scratch + begin * args.scratch_stride), args.capacity,
                         stream.resolve<int64_t>(work.output) + begin * work.count);
        });
  }

  static std::string describe(const Args& args) {
    return fmt::format("type={} rows={} columns={} count={} largest={}", args.work.type, args.work.rows,
                       args.work.columns, args.work.count, args.work.largest);
  }

 private:
  template <class T, class Entry>
  static PickRows picker(bool largest) {
    return largest ? Picker<T, Entry, true>::pick_rows : Picker<T, Entry, false>::pick_rows;
  }
};

struct Search {
  using Parameters = math::Search;

  static Parameters bind(const Parameters& work, runtime::Binder& /*binder*/) { return work; }

  static void launch(const Parameters& work, Stream& stream) {
    const auto* fractions = stream.resolve<const double>(work.fractions);
    auto* output = stream.resolve<int64_t>(work.output);
    const int64_t count = work.rows * work.count;
    parallel_for(stream.pool(), count, 20 * static_cast<double>(count), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const double* totals = stream.resolve<const double>(work.totals) + i / work.count * work.columns;
        const double target = fractions[i] * totals[work.columns - 1];
        int64_t first = 0;  // Halving with no branch, as each would be a coin's toss.
        for (int64_t length = work.columns; length > 1; length -= length / 2) {
          first += static_cast<int64_t>(target >= totals[first + length / 2 - 1]) * (length / 2);
        }
        output[i] = first;
      }
    });
  }

  static std::string describe(const Parameters& work) {
    return fmt::format("rows={} columns={} count={}", work.rows, work.columns, work.count);
  }
};

}  // namespace

void add_position_kernels(runtime::KernelRegistry& registry, Device& device) {
  registry.add<Locate>(device);
  registry.add<Top>(device);
  registry.add<Search>(device);
}

}  // namespace supple::cpu

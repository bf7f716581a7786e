// Integer arithmetic, bit operations, moves and selection.

#include <algorithm>
#include <set>

#include "instructions/families.hpp"
#include "instructions/lanes.hpp"

namespace emulator {
namespace {

template <class T>
constexpr uint32_t width_of = 8 * sizeof(T);

template <class T>
using Doubled =
    std::conditional_t<std::is_signed_v<T>, std::conditional_t<sizeof(T) == 8, __int128_t, int64_t>,
                       std::conditional_t<sizeof(T) == 8, __uint128_t, uint64_t>>;

template <class U>
U low_ones(uint32_t count) {
  return count >= width_of<U> ? ~U{0} : (U{1} << count) - 1;
}

template <class T>
T extract_field(T a, uint32_t position, uint32_t length) {
  using U = std::make_unsigned_t<T>;
  position &= 0xff;
  length &= 0xff;
  if (length == 0) return 0;
  const U inside = position < width_of<T> ? low_ones<U>(std::min(length, width_of<T> - position)) : 0;
  const U field = U(a) >> std::min(position, width_of<T> - 1) & inside;
  const bool negative = std::is_signed_v<T> && (U(a) >> std::min(position + length - 1, width_of<T> - 1) & 1);
  return negative ? field | ~inside : field;
}

uint32_t permute_bytes(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const uint32_t byte = (selectors & 4 ? b : a) >> 8 * (selectors & 3) & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

uint32_t look_up_bits(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (int i = 0; i < 8; ++i)
    result |= -(table >> i & 1) & (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
  return result;
}

void move(Decoder& d, Statement& s, Type type) {
  const std::vector<Operand>& pieces = s[0].parts.empty() ? s[1].parts : s[0].parts;
  const int piece_width = type.total_width() / std::max<int>(1, pieces.size());
  if (pieces.empty()) {
    return with_bits(type, [&]<class U>(U) {
      map(d, [](U a) { return a; }, {d.target(s[0]), d.source(s[1], type)});
    });
  }
  const bool packs = s[0].parts.empty();
  const Value whole = packs ? d.target(s[0]) : d.source(s[1], type);
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Value word = i * piece_width < 32 ? whole.low() : whole.high();
    const Value shift = d.constant(i * piece_width % 32);
    if (!packs) {
      map(d, [](uint32_t a, uint32_t by) { return a >> by; }, {d.target(pieces[i]), word, shift});
    } else if (i * piece_width % 32 == 0) {
      map(d, [](uint32_t a) { return a; }, {word, d.source(pieces[i])});
    } else {
      map(d, [](uint32_t a, uint32_t b, uint32_t by) { return (a & ((1U << by) - 1)) | b << by; },
          {word, word, d.source(pieces[i]), shift});
    }
  }
}

/// add, sub and the sum of a mad, with the carry flag where the statement names it.
void add(Decoder& d, Statement& s, Type type, Value a, Value b) {
  const bool subtracts = s.name.starts_with("sub");
  const bool carries_in = s.name.ends_with('c');
  const bool carries_out = s.take("cc");
  const Value to = d.target(s[0]);
  with_bits(type, [&]<class U>(U) {
    if (!carries_in && !carries_out) {
      return subtracts ? map(d, [](U x, U y) { return x - y; }, {to, a, b})
                       : map(d, [](U x, U y) { return x + y; }, {to, a, b});
    }
    const Value flag = Registers::special(special::carry);
    const Value in = carries_in ? flag : d.constant(0);
    const Value minus = d.constant(subtracts);
    const Value out = computed(
        d,
        [](U x, U y, uint32_t c, uint32_t m) { return m ? x < y || x - y < c : x + y < x || x + y + c < c; },
        {a, b, in, minus});
    map(d, [](U x, U y, uint32_t c, uint32_t m) -> U { return m ? x - y - c : x + y + c; },
        {to, a, b, in, minus});
    if (carries_out) emit_extend(d, flag, out, b32);
  });
}

void multiply(Decoder& d, Statement& s, Type type) {
  enum { low, high, wide };
  const int part = s.take_any({"lo", "hi", "wide"});
  if (part < 0 || (part == wide && type.width == 64)) unsupported();
  const Type result{type.kind, part == wide ? 2 * type.width : type.width};
  const Value product = s.name == "mul" ? d.target(s[0]) : d.temporary(result);
  const std::initializer_list<Value> values = {product, d.source(s[1], type), d.source(s[2], type)};
  if (part == low) {
    with_bits(type, [&]<class U>(U) {
      map(
          d, [](U a, U b) { return a * b; }, values);
    });
  } else {
    with_integer(type, [&]<class T>(T) {
      if (part == high)
        return map(
            d, [](T a, T b) { return T(Doubled<T>(a) * b >> width_of<T>); }, values);
      if constexpr (sizeof(T) == 4)
        map(
            d, [](T a, T b) { return Doubled<T>(a) * b; }, values);
      if constexpr (sizeof(T) == 2)
        map(
            d, [](T a, T b) { return uint32_t(a) * uint32_t(b); }, values);
    });
  }
  if (s.name != "mul") add(d, s, result, product, d.source(s[3], result));
}

void compare(Decoder& d, Statement& s, Type type) {
  const int relation = s.take_any({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"});
  if (relation < 0) unsupported();
  Value a = d.source(s[1], type);
  Value b = d.source(s[2], type);
  if (relation >= 2 && (relation - 2) % 4 >= 2) std::swap(a, b);
  const bool plain = s[0].parts.empty() && s.operands.size() == 3;
  const Value result = plain ? d.target(s[0]) : d.temporary();
  with_integer(type, [&]<class T>(T) {
    if (relation == 0) return map(d, [](T x, T y) { return x == y; }, {result, a, b});
    if (relation == 1) return map(d, [](T x, T y) { return x != y; }, {result, a, b});
    if (relation % 2 == 0) return map(d, [](T x, T y) { return x < y; }, {result, a, b});
    map(d, [](T x, T y) { return x <= y; }, {result, a, b});
  });
  if (!plain) emit_predicates(d, s, result);
}

/// Operations that depend on the sign and the exact width.
template <class T>
void typed(Decoder& d, Statement& s, Type type) {
  using U = std::make_unsigned_t<T>;
  const Value to = d.target(s[0]);
  const Value a = d.source(s[1], type);
  if (s.name == "abs") return map(d, [](T x) { return U(x < 0 ? -U(x) : x); }, {to, a});
  if (s.name == "shr") {
    return map(d, [](T x, uint32_t by) { return T(by < width_of<T> ? x >> by
                                                  : x < 0          ? -1
                                                                   : 0); },
               {to, a, d.source(s[2])});
  }
  if (s.name == "bfe") {
    return map(d, [](T x, uint32_t at, uint32_t length) { return extract_field(x, at, length); },
               {to, a, d.source(s[2]), d.source(s[3])});
  }
  if (s.name == "bfind") {
    return map(d,
               [](T x, uint32_t as_shift) -> uint32_t {
                 const U bits = x < 0 ? ~x : x;
                 return bits == 0  ? ~0U
                        : as_shift ? std::countl_zero(bits)
                                   : width_of<T> - 1 - std::countl_zero(bits);
               },
               {to, a, d.constant(s.take("shiftamt"))});
  }
  const std::initializer_list<Value> values = {to, a, d.source(s[2], type)};
  if (s.name == "min")
    return map(
        d, [](T x, T y) { return x < y ? x : y; }, values);
  if (s.name == "max")
    return map(
        d, [](T x, T y) { return x < y ? y : x; }, values);
  // Division by 0 raises nothing on a GPU, and gives all ones.
  if (s.name == "div") {
    return map(
        d, [](T x, T y) { return T(y == 0                              ? T(-1)
                                   : std::is_signed_v<T> && y == T(-1) ? T(-U(x))
                                                                       : x / y); },
        values);
  }
  map(
      d, [](T x, T y) { return T(y == 0                              ? T(-1)
                                 : std::is_signed_v<T> && y == T(-1) ? 0
                                                                     : x % y); }, values);
}

template <class U>
void bitwise(Decoder& d, Statement& s, Type type) {
  const Value to = d.target(s[0]);
  const Value a = d.source(s[1], type);
  if (s.name == "not" && type.kind == Type::predicate)
    return map(d, [](U x) -> U { return x == 0; }, {to, a});
  if (s.name == "not") return map(d, [](U x) { return ~x; }, {to, a});
  if (s.name == "neg") return map(d, [](U x) { return -x; }, {to, a});
  if (s.name == "popc") return map(d, [](U x) { return std::popcount(x); }, {to, a});
  if (s.name == "clz") return map(d, [](U x) { return std::countl_zero(x); }, {to, a});
  if (s.name == "brev") {
    return map(d,
               [](U x) {
                 U reversed = 0;
                 for (uint32_t i = 0; i < width_of<U>; ++i) reversed = reversed << 1 | (x >> i & 1);
                 return reversed;
               },
               {to, a});
  }
  if (s.name == "shl") {
    return map(d, [](U x, uint32_t by) -> U { return by < width_of<U> ? x << by : 0; },
               {to, a, d.source(s[2])});
  }
  const Value b = d.source(s[2], type);
  if (s.name == "and") return map(d, [](U x, U y) { return x & y; }, {to, a, b});
  if (s.name == "or") return map(d, [](U x, U y) { return x | y; }, {to, a, b});
  if (s.name == "xor") return map(d, [](U x, U y) { return x ^ y; }, {to, a, b});
  if (s.name == "selp")
    return map(d, [](U x, U y, uint32_t p) { return p ? x : y; }, {to, a, b, d.source(s[3])});
  map(d,
      [](U field, U base, uint32_t at, uint32_t length) -> U {
        at &= 0xff;
        if (at >= width_of<U>) return base;
        const U mask = low_ones<U>(length & 0xff) << at;
        return (base & ~mask) | (field << at & mask);
      },
      {to, a, b, d.source(s[3]), d.source(s[4])});
}

/// Operations on three 32-bit words.
void shuffle_bits(Decoder& d, Statement& s, Type type) {
  using U = uint32_t;
  const Value to = d.target(s[0]);
  const Value a = d.source(s[1]);
  const Value b = d.source(s[2]);
  const Value c = d.source(s[3]);
  if (s.name == "prmt") return map(d, [](U x, U y, U z) { return permute_bytes(x, y, z); }, {to, a, b, c});
  if (s.name == "lop3") {
    return map(d, [](U x, U y, U z, U table) { return look_up_bits(x, y, z, table); },
               {to, a, b, c, d.source(s[4])});
  }
  if (s.name == "dp4a") {
    return map(d,
               [](U x, U y, U sum, U x_sign, U y_sign) {
                 for (int at = 0; at < 32; at += 8) {
                   sum += (((x >> at & 0xff) ^ x_sign) - x_sign) * (((y >> at & 0xff) ^ y_sign) - y_sign);
                 }
                 return sum;
               },
               {to, a, b, c, d.constant(type.is_signed() ? 0x80 : 0),
                d.constant(s.take_type().is_signed() ? 0x80 : 0)});
  }
  const Value by = s.take_any({"clamp", "wrap"}) == 0 ? computed(d, [](U n) { return std::min(n, 32U); }, {c})
                                                      : computed(d, [](U n) { return n & 31; }, {c});
  if (s.take_any({"l", "r"}) == 0) {
    return map(d, [](U x, U y, U n) { return U((uint64_t{y} << 32 | x) << (n & 63) >> 32); }, {to, a, b, by});
  }
  map(d, [](U x, U y, U n) { return U((uint64_t{y} << 32 | x) >> (n & 63)); }, {to, a, b, by});
}

using Names = std::set<std::string_view>;

}  // namespace

void emit_predicates(Decoder& d, Statement& s, Value result) {
  const int logic = s.take_any({"and", "or", "xor"});
  const Value other = logic < 0 ? d.constant(1) : computed(d, [](uint32_t p) { return p; }, {d.source(s[3])});
  const std::vector<Operand> targets = s[0].parts.empty() ? std::vector{s[0]} : s[0].parts;
  for (size_t negate = 0; negate < targets.size(); ++negate) {
    map(d,
        [](uint32_t p, uint32_t flip, uint32_t q, int op) {
          p ^= flip;
          return op == 1 ? p | q : op == 2 ? p ^ q : p & q;
        },
        {d.target(targets[negate]), result, d.constant(negate), other, d.constant(logic)});
  }
}

bool decode_integer(Decoder& d, Statement& s) {
  static const Names sums{"add", "addc", "sub", "subc"};
  static const Names products{"mul", "mad", "madc"};
  static const Names signed_operations{"abs", "shr", "bfe", "bfind", "min", "max", "div", "rem"};
  static const Names bit_operations{"not", "neg", "popc", "clz",  "brev", "shl",
                                    "and", "or",  "xor",  "selp", "bfi"};
  static const Names word_operations{"prmt", "lop3", "dp4a", "shf"};
  if (s.name == "mov") {
    move(d, s, s.take_type());
  } else if (s.name == "setp") {
    compare(d, s, s.take_type());
  } else if (sums.contains(s.name)) {
    const Type type = s.take_type();
    add(d, s, type, d.source(s[1], type), d.source(s[2], type));
  } else if (products.contains(s.name)) {
    multiply(d, s, s.take_type());
  } else if (signed_operations.contains(s.name)) {
    const Type type = s.take_type();
    with_integer(type, [&]<class T>(T) { typed<T>(d, s, type); });
  } else if (bit_operations.contains(s.name)) {
    const Type type = s.take_type();
    with_bits(type, [&]<class U>(U) { bitwise<U>(d, s, type); });
  } else if (word_operations.contains(s.name)) {
    shuffle_bits(d, s, s.take_type());
  } else {
    return false;
  }
  return true;
}

}  // namespace emulator

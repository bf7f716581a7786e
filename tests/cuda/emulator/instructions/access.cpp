// Loads, stores, atomics and asynchronous copies. An access's first slot is its address.

#include "machine/access.hpp"

#include <cmath>
#include <cstring>

#include "instructions/families.hpp"
#include "instructions/halves.hpp"
#include "instructions/lanes.hpp"
#include "machine/launch.hpp"

namespace emulator {
namespace {

template <class T>
T read(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
void load(const Instruction& i, Warp& warp) {
  Pointers pointers;
  locate(i, warp, warp.active(), Access::read, pointers);
  for (int k = 1; k < i.slot_count; ++k) {
    Row& row = warp[i.slots[k]];
    for_each_lane(warp.active(), [&](int lane) {
      row[lane] = register_bits(read<T>(pointers[lane] + (k - 1) * sizeof(T)));
    });
  }
}

/// For an address that is the same in every lane.
template <class T>
void broadcast(const Instruction& i, Warp& warp) {
  const int first = std::countr_zero(warp.active());
  Pointers pointers;
  locate(i, warp, Lanes{1} << first, Access::read, pointers);
  for (int k = 1; k < i.slot_count; ++k) {
    const T value = read<T>(pointers[first] + (k - 1) * sizeof(T));
    write<T>(warp, i.slots[k], [&](int) { return value; });
  }
}

template <class T>
void store(const Instruction& i, Warp& warp) {
  Pointers pointers;
  locate(i, warp, warp.active(), Access::write, pointers);
  for (int k = 1; k < i.slot_count; ++k) {
    const Row& row = warp[i.slots[k]];
    for_each_lane(warp.active(), [&](int lane) {
      std::memcpy(pointers[lane] + (k - 1) * sizeof(T), &row.lanes[lane], sizeof(T));
    });
  }
}

/// Slots: the address, the old value, and two operands, all wide.
void atomic(const Instruction& i, Warp& warp) {
  Pointers pointers;
  locate(i, warp, warp.active(), Access::write, pointers);
  for_each_lane(warp.active(), [&](int lane) {
    uint64_t old = 0;
    std::memcpy(&old, pointers[lane], i.bytes);
    const uint64_t updated =
        i.combine(old, get<uint64_t>(&warp[i.slots[2]], lane), get<uint64_t>(&warp[i.slots[3]], lane));
    std::memcpy(pointers[lane], &updated, i.bytes);
    warp[i.slots[1]][lane] = static_cast<uint32_t>(old);
    warp[i.slots[1] + 1][lane] = old >> 32;
  });
}

/// The data lands when it is waited for. Until then the target holds poison, since it could land any time.
/// Slots: the shared address, the global one, and how many bytes to read.
void start_copy(const Instruction& i, Warp& warp) {
  for_each_lane(warp.active(), [&](int lane) {
    Warp::Copies& copies = warp.copies[lane];
    PendingCopy copy{
        copies.committed, static_cast<uint32_t>(warp[i.slots[0]][lane] + i.immediate), i.bytes, {}};
    const uint32_t used = warp[i.slots[2]][lane];
    require(used <= copy.size, "cp.async reads more than it writes", CUDA_ERROR_ILLEGAL_INSTRUCTION);
    if (used > 0) {
      const auto address = get<uint64_t>(&warp[i.slots[1]], lane);
      std::memcpy(copy.data.data(), locate_global(warp, lane, address, copy.size, used), used);
    }
    std::memset(locate_shared(warp, copy.target, copy.size), poison, copy.size);
    copies.pending.push_back(copy);
  });
}

void commit_copies(const Instruction&, Warp& warp) {
  for_each_lane(warp.active(), [&](int lane) { ++warp.copies[lane].committed; });
}

void await_copies(const Instruction& i, Warp& warp) {
  for_each_lane(warp.active(), [&](int lane) {
    auto& [pending, committed] = warp.copies[lane];
    auto copy = pending.begin();
    for (; copy != pending.end() && copy->group + i.immediate < committed; ++copy) {
      std::memcpy(locate_shared(warp, copy->target, copy->size), copy->data.data(), copy->size);
    }
    pending.erase(pending.begin(), copy);
  });
}

/// A prefetch never faults, but one outside every allocation is still a mistake.
void prefetch(const Instruction& i, Warp& warp) {
  for_each_lane(warp.active(), [&](int lane) {
    warp.block.launch.surroundings.memory.holder(get<uint64_t>(&warp[i.slots[0]], lane) + i.immediate, 1);
  });
}

Space take_space(Statement& s) {
  constexpr Space spaces[] = {Space::generic, Space::global, Space::global,    Space::shared,
                              Space::shared,  Space::local,  Space::parameter, Space::parameter};
  return spaces[s.take_any({"global", "const", "shared", "shared::cta", "local", "param", "param::func"}) +
                1];
}

/// One thread runs at a time and there are no caches, so orderings and hints change nothing.
void ignore_ordering(Statement& s) {
  s.ignore({"weak", "relaxed", "acquire", "release", "acq_rel", "volatile", "sc", "cta", "gpu",  "gl",  "sys",
            "nc",   "ca",      "cg",      "cs",      "lu",      "cv",       "wb", "wt",  "L1::", "L2::"});
}

std::vector<Value> words(const std::vector<Value>& values, Type type) {
  std::vector<Value> result;
  for (const Value value : values) {
    result.push_back(value.low());
    if (type.width < 64) continue;
    if (!value.wide) unsupported();
    result.push_back(value.high());
  }
  return result;
}

void load_or_store(Decoder& d, Statement& s) {
  const bool stores = s.name == "st";
  Address address = d.address(s[stores ? 0 : 1], take_space(s));
  address.may_race = s.take_any({"volatile", "relaxed", "acquire", "release"}) >= 0;
  const Type type = s.take_type();
  ignore_ordering(s);
  s.take_any({"v2", "v4"});
  const Operand& data = s[stores ? 1 : 0];
  std::vector<Value> values;
  for (const Operand& part : data.parts.empty() ? std::vector{data} : data.parts) {
    values.push_back(stores ? d.source(part, type) : d.target(part));
  }
  if (!stores) return emit_load(d, address, type, values);
  const int size = type.total_width() / 8;
  const Handler handler = size == 1 ? store<uint8_t> : size == 2 ? store<uint16_t> : store<uint32_t>;
  emit_access(d, handler, address, size * values.size(), words(values, type));
}

template <float (*widen)(uint32_t), uint32_t (*narrow)(double)>
uint64_t add_halves(uint64_t old, uint64_t b, uint64_t) {
  const auto sum = [&](int shift) {
    return narrow(double{widen(old >> shift)} + widen(b >> shift)) << shift;
  };
  return sum(0) | sum(16);
}

uint64_t add_floats(uint64_t old, uint64_t b, uint64_t) {
  const auto flush = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.F, x) : x; };
  const auto value = [&](uint64_t bits) { return flush(std::bit_cast<float>(static_cast<uint32_t>(bits))); };
  return register_bits(flush(value(old) + value(b)));
}

void atomic_update(Decoder& d, Statement& s) {
  const size_t first = s.name == "atom" ? 1 : 0;
  Address address = d.address(s[first], take_space(s));
  address.may_race = true;
  const Type type = s.take_type();
  const Type raw{Type::bits, type.total_width()};
  const Combine combine = take_combination(s, type);
  ignore_ordering(s);
  s.take("noftz");
  const auto operand = [&](size_t index) {
    const Value wide = d.temporary(b64);
    emit_extend(d, wide, index < s.operands.size() ? d.source(s[index], type) : d.constant(0), raw);
    return wide;
  };
  const Value old = d.temporary(b64);
  emit_access(d, atomic, address, raw.width / 8, {old, operand(first + 1), operand(first + 2)}).combine =
      combine;
  if (first == 1) emit_extend(d, d.target(s[0]), old, raw);
}

void copy_async(Decoder& d, Statement& s) {
  if (s.take("commit_group")) {
    d.emit(commit_copies);
  } else if (s.take("wait_group")) {
    d.emit(await_copies).immediate = s[0].number;
  } else if (s.take("wait_all")) {
    d.emit(commit_copies);
    d.emit(await_copies);
  } else {
    const int bytes = s[2].number;
    if (s.take_any({"shared", "shared::cta"}) < 0 || !s.take("global") || bytes < 4) unsupported();
    if (s.take("cg") && bytes != 16) unsupported("cp.async.cg of other than 16 bytes");
    ignore_ordering(s);
    const Address from = d.address(s[1], Space::global);
    const Value source =
        computed(d, [](uint64_t a, uint64_t b) { return a + b; }, {from.base, d.constant(from.offset)});
    const Value used = d.source(s[s.operands.size() > 3 ? 3 : 2]);
    emit_access(d, start_copy, d.address(s[0], Space::shared), bytes, {source, used});
  }
}

void convert_address(Decoder& d, Statement& s) {
  const uint64_t start = window(take_space(s));
  if (s.take_type().width != 64) unsupported();
  map(d, [](uint64_t a, uint64_t b) { return a + b; },
      {d.target(s[0]), d.source(s[1], b64), d.constant(s.take("to") ? -start : start)});
}

void test_space(Decoder& d, Statement& s) {
  map(d, [](uint64_t a, uint64_t start) { return a >> 56 == start >> 56; },
      {d.target(s[0]), d.source(s[1], b64), d.constant(window(take_space(s)))});
}

}  // namespace

Combine take_combination(Statement& s, Type type) {
  using U = uint64_t;
  if (s.take("add")) {
    if (type == f32) return add_floats;
    if (type == f64)
      return
          [](U a, U b, U) { return std::bit_cast<U>(std::bit_cast<double>(a) + std::bit_cast<double>(b)); };
    if (type.kind == Type::floating) return add_halves<from_f16, to_f16>;
    if (type.kind == Type::bfloat) return add_halves<from_bf16, to_bf16>;
    return [](U a, U b, U) { return a + b; };
  }
  if (type.is_float()) unsupported();
  if (s.take("and")) return [](U a, U b, U) { return a & b; };
  if (s.take("or")) return [](U a, U b, U) { return a | b; };
  if (s.take("xor")) return [](U a, U b, U) { return a ^ b; };
  if (s.take("exch")) return [](U, U b, U) { return b; };
  if (s.take("cas")) return [](U a, U b, U c) { return a == b ? c : a; };
  if (s.take("inc")) return [](U a, U b, U) { return a >= b ? 0 : a + 1; };
  if (s.take("dec")) return [](U a, U b, U) { return a == 0 || a > b ? b : a - 1; };
  const int extreme = s.take_any({"min", "max"});
  if (extreme < 0) unsupported();
  Combine combine = nullptr;
  with_integer(type, [&]<class T>(T) {
    combine = extreme == 0 ? +[](U a, U b, U) { return T(a) < T(b) ? a : b; }
                           : +[](U a, U b, U) { return T(a) < T(b) ? b : a; };
  });
  return combine;
}

Instruction& emit_access(Decoder& d, Handler handler, const Address& address, int bytes,
                         std::vector<Value> values) {
  if (bytes > 16 || !std::has_single_bit(static_cast<unsigned>(bytes))) unsupported();
  values.insert(values.begin(), address.base);
  Instruction& instruction = d.emit(handler, values);
  instruction.immediate = address.offset;
  instruction.space = address.space;
  instruction.bytes = bytes;
  instruction.may_race = address.may_race;
  return instruction;
}

void emit_load(Decoder& d, const Address& address, Type type, const std::vector<Value>& targets) {
  const bool uniform = address.fixed && address.space != Space::local;
  const auto of = [&]<class T>(T) -> Handler { return uniform ? broadcast<T> : load<T>; };
  const int size = type.total_width() / 8;
  const Handler handler = size >= 4   ? of(uint32_t{})
                          : size == 2 ? (type.is_signed() ? of(int16_t{}) : of(uint16_t{}))
                                      : (type.is_signed() ? of(int8_t{}) : of(uint8_t{}));
  emit_access(d, handler, address, size * targets.size(), words(targets, type));
  for (const Value target : targets) {
    if (target.wide && size < 8) emit_extend(d, target, target, {type.kind, 32});
  }
}

bool decode_access(Decoder& d, Statement& s) {
  if (s.name == "ld" || s.name == "ldu" || s.name == "st") {
    load_or_store(d, s);
  } else if (s.name == "atom" || s.name == "red") {
    atomic_update(d, s);
  } else if (s.name == "cp" && s.take("async")) {
    copy_async(d, s);
  } else if (s.name == "cvta") {
    convert_address(d, s);
  } else if (s.name == "isspacep") {
    test_space(d, s);
  } else if (s.name == "prefetch") {
    s.ignore({"L1", "L2"});
    emit_access(d, prefetch, d.address(s[0], take_space(s)), 1, {});
  } else if (s.name == "membar" || s.name == "fence") {
    ignore_ordering(s);
    d.emit([](const Instruction&, Warp& warp) { warp.block.launch.has_fenced = true; });
  } else {
    return false;
  }
  return true;
}

}  // namespace emulator

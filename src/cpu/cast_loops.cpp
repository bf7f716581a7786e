#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/cast_loops.cpp"
#include <hwy/foreach_target.h>

#include "base/error.hpp"
#include "cpu/loops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

template <class To>
struct Convert {
  To operator()(auto x) const { return math::convert<To>(x); }
  To operator()(bool x) const { return x ? To(1) : To(0); }  // A choice vectorises, where a cast does not.
};

/// Leaves the conversion to the load or the store.
struct Unchanged {
  auto operator()(auto x) const { return x; }
};

template <class From, class To>
constexpr Loop make_cast_loop() {
  constexpr DataType from = data_type_of<From>;
  constexpr DataType to = data_type_of<To>;
  constexpr bool direct = (math::compute_type(from) == from && math::compute_type(to) == to) ||
                          math::compute_type(from) == to || math::compute_type(to) == from ||
                          (from == DataType::float64 && is_float(to));
  if constexpr (from == to && from != DataType::boolean) {
    using Bits = hwy::UnsignedFromSize<sizeof(To)>;
    return RowLoop<ByElements<Convert<Bits>>, Bits, Bits>::run;
  } else if constexpr (SUPPLE_CONVERTS_FLOAT16 && (from == DataType::float16 || to == DataType::float16) &&
                       (from == DataType::float32 || to == DataType::float32)) {
    return RowLoop<ByVectors<Unchanged>, To, From>::run;
  } else if constexpr (direct) {
    return RowLoop<ByElements<Convert<To>>, To, From>::run;
  } else {
    return nullptr;
  }
}

template <class... Types>
struct Casts {
  template <class From>
  static Loop find_from(DataType to) {
    Loop found = nullptr;
    ((found = data_type_of<Types> == to ? make_cast_loop<From, Types>() : found), ...);
    return found;
  }

  static Loop find(DataType from, DataType to) {
    Loop found = nullptr;
    ((found = data_type_of<Types> == from ? find_from<Types>(to) : found), ...);
    return found;
  }
};

/// `other` is the narrow type's wide form, or else a float64 that is narrowed.
Loop find_narrow_loop(DataType narrow, DataType other, bool narrows) {
  return visit_type(narrow, [&]<class T>(T element) -> Loop {
    if constexpr (math::is_narrow_element<T>) {
      using Wide = decltype(widen(element));
      if (other == data_type_of<Wide>) {
        return narrows ? RowLoop<ByElements<Convert<T>>, T, Wide>::run
                       : RowLoop<ByElements<Convert<Wide>>, Wide, T>::run;
      }
      if constexpr (is_narrow_float(data_type_of<T>)) {
        if (narrows && other == DataType::float64) return RowLoop<ByElements<Convert<T>>, T, double>::run;
      }
    }
    fail<UnsupportedError>("no kernel converts between {} and {}", narrow, other);
  });
}

}  // namespace

Loop find_cast_loop(DataType from, DataType to) {
  if (is_narrow(from) && from == to) return make_cast_loop<std::uint8_t, std::uint8_t>();
  if (is_narrow(from)) return find_narrow_loop(from, to, false);
  if (is_narrow(to)) return find_narrow_loop(to, from, true);
  return Casts<float, double, Float16, BFloat16, bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
               std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>::find(from, to);
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(find_cast_loop);

Loop cast_loop(DataType from, DataType to) { return SUPPLE_DISPATCH(find_cast_loop)(from, to); }

}  // namespace supple::cpu
#endif

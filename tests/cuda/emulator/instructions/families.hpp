#pragma once

#include "ptx/decoder.hpp"

namespace emulator {

// Each emits the code of a statement and returns true, or leaves a statement of another family untouched.
bool decode_access(Decoder& d, Statement& s);
bool decode_conversion(Decoder& d, Statement& s);
bool decode_float(Decoder& d, Statement& s);
bool decode_integer(Decoder& d, Statement& s);
bool decode_collective(Decoder& d, Statement& s);
bool decode_matrix(Decoder& d, Statement& s);
bool decode_pipeline(Decoder& d, Statement& s);
bool decode_warpgroup(Decoder& d, Statement& s);

// Steps that several families share.
/// An instruction whose first slot is the address at which each lane touches so many bytes.
Instruction& emit_access(Decoder& d, Handler handler, const Address& address, int bytes,
                         std::vector<Value> values);
void emit_load(Decoder& d, const Address& address, Type type, const std::vector<Value>& targets);
/// Extends the low bits of `from`, an integer of `type`, to the whole of `to`.
void emit_extend(Decoder& d, Value to, Value from, Type type);
/// A float of any type as a double.
Value emit_widen(Decoder& d, Value from, Type type);
/// A double as a float of any type, in the current rounding mode.
void emit_narrow(Decoder& d, Value to, Value from, Type type);
/// A subnormal float as a zero of its sign.
void emit_flush(Decoder& d, Value to, Value from, Type type);
/// Clamps a double to [0, 1] for `saturate`, and to [0, inf] for `relu`.
Value emit_clamps(Decoder& d, Value x, bool saturate, bool relu);
/// Two 16-bit values as one of 32 bits, and one such half.
void emit_pack(Decoder& d, Value to, Value low, Value high);
Value emit_half(Decoder& d, Value pair, int index);
/// Writes `p` or `p|q` of a setp from the comparison's result.
void emit_predicates(Decoder& d, Statement& s, Value result);
/// Takes the operation of an atomic or of a reduction over a warp.
Combine take_combination(Statement& s, Type type);

/// Has a rounding mode hold for the code emitted during its life.
class Rounding {
 public:
  Rounding(Decoder& d, int mode);
  Rounding(const Rounding&) = delete;
  ~Rounding();

  /// The statement's rounding modifier, as FE_TONEAREST or one of its kin.
  static int take(Statement& s);

 private:
  Decoder& decoder_;
  int mode_;
};

}  // namespace emulator

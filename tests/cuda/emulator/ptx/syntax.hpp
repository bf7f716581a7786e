#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace emulator {

struct Token {
  std::string_view text;
  int line;
};

/// Splits PTX into words and punctuation, without comments. An empty token marks the end.
std::vector<Token> tokenize(std::string_view source);

/// A place among tokens.
class Cursor {
 public:
  explicit Cursor(const Token* token = nullptr) : token_(token) {}

  std::string_view peek() const { return token_->text; }
  int line() const { return token_->line; }
  std::string_view next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  uint64_t number();
  void skip_line();
  /// From an opening brace to just after its partner.
  void skip_braces();

 private:
  const Token* token_;
};

struct Type {
  enum Kind : uint8_t { bits, unsigned_integer, signed_integer, floating, bfloat, predicate };

  Kind kind = bits;
  int width = 32;     ///< Of one element.
  bool pair = false;  ///< Two 16-bit elements.

  int total_width() const { return pair ? 2 * width : width; }
  bool is_float() const { return kind == floating || kind == bfloat; }
  bool is_signed() const { return kind == signed_integer; }
  bool operator==(const Type&) const = default;
};

constexpr Type b32{Type::bits, 32};
constexpr Type b64{Type::bits, 64};
constexpr Type f32{Type::floating, 32};
constexpr Type f64{Type::floating, 64};

/// `name` has no leading dot.
std::optional<Type> type_named(std::string_view name);

struct Operand {
  std::string_view name;       ///< A register, variable or label; empty for a number or a list.
  uint64_t number = 0;         ///< Added to `name`, if there is one.
  int float_width = 0;         ///< `number` holds the bits of a float that wide.
  bool negated = false;        ///< `!p`
  std::vector<Operand> parts;  ///< `{a, b}`, `(a, b)` or `a|b`

  /// The bits of a number, as a value of `type`.
  uint64_t bits_as(Type type) const;
};

Operand parse_operand(Cursor& cursor);

/// `.shared .align 4 .b8 tile[64]`, up to any initial value.
struct Declaration {
  std::string_view space;
  std::string_view name;
  Type type;
  uint32_t alignment = 0;
  uint64_t size = 0;  ///< 0 for `[]`.
};

Declaration parse_declaration(Cursor& cursor);

/// An instruction. Decoding takes its modifiers one by one, and none may be left.
class Statement {
 public:
  /// Reads up to and including the semicolon.
  Statement(std::string_view opcode, Cursor& cursor);

  bool take(std::string_view modifier);
  /// Takes the first of these that is present, and returns its index, or -1.
  int take_any(std::initializer_list<std::string_view> modifiers);
  /// The statement is unsupported without any one of these.
  void take_all(std::initializer_list<std::string_view> modifiers);
  /// Takes every modifier that starts with one of these.
  void ignore(std::initializer_list<std::string_view> prefixes);
  Type take_type();
  bool has_float_type() const;
  bool exhausted() const { return modifiers_.empty(); }

  const Operand& operator[](size_t index) const;

  std::string_view name;
  std::vector<Operand> operands;

 private:
  std::vector<std::string_view> modifiers_;
};

[[noreturn]] void unsupported(std::string_view what = "this instruction");

}  // namespace emulator

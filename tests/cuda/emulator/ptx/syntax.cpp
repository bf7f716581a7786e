#include "ptx/syntax.hpp"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>

#include "fault.hpp"
#include "machine/kernel.hpp"

namespace emulator {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$' || c == '%';
}

/// An opcode keeps its modifiers, but each directive is a word of its own.
size_t end_of_word(std::string_view source, size_t start) {
  size_t end = start + 1;
  while (end < source.size()) {
    if (in_word(source[end]) || (source[end] == '.' && source[start] != '.')) {
      ++end;
    } else if (source.substr(end, 2) == "::") {
      end += 2;
    } else {
      break;
    }
  }
  return end;
}

uint64_t parse_integer(std::string_view text, int base) {
  uint64_t value = 0;
  if (text.ends_with('U')) text.remove_suffix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) unsupported(text);
  return value;
}

Operand parse_number(Cursor& cursor) {
  const bool negative = cursor.accept("-");
  const std::string_view text = cursor.next();
  const int prefix = text.size() > 2 && text[0] == '0' ? std::tolower(text[1]) : 0;
  Operand operand;
  if (prefix == 'f' || prefix == 'd' || prefix == 'x') {
    operand = {.number = parse_integer(text.substr(2), 16),
               .float_width = prefix == 'f'   ? 32
                              : prefix == 'd' ? 64
                                              : 0};
  } else if (text.contains('.')) {
    operand = {.number = std::bit_cast<uint64_t>(std::stod(std::string(text))), .float_width = 64};
  } else {
    operand.number = parse_integer(text, text[0] == '0' ? 8 : 10);
  }
  if (negative) {
    operand.number =
        operand.float_width ? operand.number ^ uint64_t { 1 } << (operand.float_width - 1) : -operand.number;
  }
  return operand;
}

Operand parse_list(Cursor& cursor, std::string_view close) {
  Operand list;
  while (!cursor.accept(close)) {
    list.parts.push_back(parse_operand(cursor));
    cursor.accept(",");
  }
  return list;
}

}  // namespace

void unsupported(std::string_view what) {
  fail(CUDA_ERROR_INVALID_PTX, "the emulator does not know %.*s", static_cast<int>(what.size()), what.data());
}

std::string quote_line(std::string_view source, int line) {
  for (int skipped = 1; skipped < line; ++skipped) source.remove_prefix(source.find('\n') + 1);
  source = source.substr(0, source.find('\n'));
  source.remove_prefix(std::min(source.size(), source.find_first_not_of(" \t")));
  return "PTX line " + std::to_string(line) + ": " + std::string(source.substr(0, 300));
}

std::vector<Token> tokenize(std::string_view source) {
  std::vector<Token> tokens;
  int line = 1;
  for (size_t at = 0, end = 0; at < source.size(); at = end) {
    const char c = source[at];
    const auto past = [&](std::string_view close) {
      return std::min(source.find(close, at + 1), source.size() - close.size()) + close.size();
    };
    end = at + 1;
    if (c == '/' && (source.substr(at, 2) == "//" || source.substr(at, 2) == "/*")) {
      end = past(source[at + 1] == '/' ? "\n" : "*/");
      line += std::count(source.begin() + at, source.begin() + end, '\n');
    } else if (std::isspace(static_cast<unsigned char>(c))) {
      line += c == '\n';
    } else {
      if (c == '"') end = past("\"");
      if (c == '.' || in_word(c)) end = end_of_word(source, at);
      tokens.push_back({source.substr(at, end - at), line});
    }
  }
  tokens.push_back({{}, line + 1});
  return tokens;
}

std::string_view Cursor::next() {
  require(!peek().empty(), "the PTX ends early", CUDA_ERROR_INVALID_PTX);
  return token_++->text;
}

bool Cursor::accept(std::string_view text) {
  if (peek() != text) return false;
  ++token_;
  return true;
}

void Cursor::expect(std::string_view text) {
  if (!accept(text)) unsupported(peek());
}

uint64_t Cursor::number() { return parse_number(*this).number; }

void Cursor::skip_line() {
  for (const int first = line(); line() == first;) next();
}

void Cursor::skip_braces() {
  expect("{");
  for (int depth = 1; depth > 0;) {
    const std::string_view text = next();
    depth += int{text == "{"} - int{text == "}"};
  }
}

std::optional<Type> type_named(std::string_view name) {
  if (name == "pred") return Type{Type::predicate, 32};
  Type type;
  type.pair = name.ends_with("16x2");
  if (type.pair) name.remove_suffix(2);
  if (name == "bf16") return Type{Type::bfloat, 16, type.pair};
  const size_t kind = name.empty() ? std::string_view::npos : std::string_view("busf").find(name[0]);
  if (kind == std::string_view::npos) return std::nullopt;
  name.remove_prefix(1);
  if (name != "8" && name != "16" && name != "32" && name != "64") return std::nullopt;
  type.kind = static_cast<Type::Kind>(kind);
  type.width = parse_integer(name, 10);
  if (type.pair && !type.is_float()) return std::nullopt;
  return type;
}

uint64_t Operand::bits_as(Type type) const {
  if (type == f32 && float_width == 64) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(number)));
  }
  if (type == f64 && float_width == 32) {
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(number))});
  }
  return type.kind == Type::predicate ? uint64_t{number != 0} : number;
}

Operand parse_operand(Cursor& cursor) {
  if (cursor.accept("{")) return parse_list(cursor, "}");
  if (cursor.accept("(")) return parse_list(cursor, ")");
  if (cursor.accept("[")) {
    Operand address = parse_operand(cursor);
    if (cursor.accept(",")) address = {.parts = {address, parse_operand(cursor)}};
    cursor.expect("]");
    return address;
  }
  if (cursor.peek() == "-" || (!cursor.peek().empty() && is_digit(cursor.peek()[0])))
    return parse_number(cursor);
  Operand operand;
  operand.negated = cursor.accept("!");
  const bool generic = cursor.accept("generic") && cursor.accept("(");
  operand.name = cursor.next();
  if (generic) cursor.expect(")");
  if (cursor.accept("+") || cursor.peek() == "-") operand.number = cursor.number();
  if (cursor.accept("|")) return {.parts = {operand, parse_operand(cursor)}};
  return operand;
}

Declaration parse_declaration(Cursor& cursor) {
  Declaration declaration{.space = cursor.next()};
  uint64_t count = 1;
  bool pointer = false;  // What follows `.ptr` describes the memory pointed at.
  while (cursor.peek().starts_with('.')) {
    const std::string_view word = cursor.next().substr(1);
    if (word == "align") {
      const uint64_t alignment = cursor.number();
      if (!pointer) declaration.alignment = alignment;
    } else if (const std::optional<Type> type = type_named(word)) {
      declaration.type = *type;
    } else if (word == "ptr") {
      pointer = true;
    } else if (!pointer) {
      unsupported(word);
    }
  }
  declaration.name = cursor.next();
  while (cursor.accept("[")) {
    count *= cursor.peek() == "]" ? 0 : cursor.number();
    cursor.expect("]");
  }
  const uint32_t element = declaration.type.total_width() / 8;
  declaration.alignment = std::max(declaration.alignment, element);
  declaration.size = count * element;
  return declaration;
}

Statement::Statement(std::string_view opcode, Cursor& cursor) : name(opcode.substr(0, opcode.find('.'))) {
  for (opcode.remove_prefix(name.size()); !opcode.empty(); opcode.remove_prefix(modifiers_.back().size())) {
    opcode.remove_prefix(1);
    modifiers_.push_back(opcode.substr(0, opcode.find('.')));
  }
  operands = parse_list(cursor, ";").parts;
}

bool Statement::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Statement::take_any(std::initializer_list<std::string_view> modifiers) {
  int index = 0;
  for (const std::string_view modifier : modifiers) {
    if (take(modifier)) return index;
    ++index;
  }
  return -1;
}

void Statement::take_all(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) {
    if (!take(modifier)) unsupported();
  }
}

void Statement::ignore(std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    std::erase_if(modifiers_, [&](std::string_view modifier) { return modifier.starts_with(prefix); });
  }
}

Type Statement::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = type_named(modifier)) {
      take(modifier);
      return *type;
    }
  }
  unsupported();
}

bool Statement::has_float_type() const {
  return std::ranges::any_of(modifiers_,
                             [](auto modifier) { return type_named(modifier).value_or(b32).is_float(); });
}

const Operand& Statement::operator[](size_t index) const {
  if (index >= operands.size()) unsupported();
  return operands[index];
}

}  // namespace emulator

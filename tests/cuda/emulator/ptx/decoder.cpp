#include "ptx/decoder.hpp"

#include <chrono>
#include <utility>

#include "instructions/families.hpp"
#include "instructions/lanes.hpp"
#include "machine/launch.hpp"

namespace emulator {
namespace {

constexpr std::string_view end_of_routine = "end of routine";

void branch(const Instruction& i, Warp& warp) { warp.jump(warp.active(), i.immediate); }

template <bool wanted>
void branch_if(const Instruction& i, Warp& warp) {
  const Lanes set = nonzero(warp[i.slots[0]]);
  warp.jump(warp.active() & (wanted ? set : ~set), i.immediate);
}

void exit_threads(const Instruction&, Warp& warp) {
  if (warp.active() & ~warp.synchronized) warp.block.launch.lets_dependents_start_early = true;
  warp.exit();
}

void trap(const Instruction&, Warp&) { fail(CUDA_ERROR_LAUNCH_FAILED, "a trap or a failed assertion"); }

void set_conditional(const Instruction& i, Warp& warp) {
  Conditions* conditions = warp.block.launch.surroundings.conditions;
  for_each_lane(warp.active(), [&](int lane) {
    const auto handle = get<uint64_t>(&warp[i.slots[0]], lane);
    require(conditions && conditions->contains(handle),
            "the conditional handle is not one of the running graph", CUDA_ERROR_LAUNCH_FAILED);
    (*conditions)[handle] = warp[i.slots[1]][lane];
  });
}

uint32_t append(uint32_t& size, const Declaration& declaration) {
  const uint32_t offset = round_up(size, declaration.alignment);
  size = offset + declaration.size;
  return offset;
}

}  // namespace

Kernel Decoder::decode(const Routine& entry) {
  kernel_ = {.name = std::string(entry.name), .source = outline_.source, .max_threads = entry.max_threads};
  Scope scope;
  for (const Declaration& parameter : entry.parameters) {
    const uint32_t offset = append(kernel_.parameter_bytes, parameter);
    kernel_.parameters.push_back({offset, static_cast<uint32_t>(parameter.size)});
    scope.variables[parameter.name] = {Space::parameter, offset};
  }
  try {
    decode_routine(entry, std::move(scope));
    require(kernel_.static_shared_bytes <= 48 * 1024, "over 48 KiB of static shared memory",
            CUDA_ERROR_INVALID_PTX);
    require(kernel_.parameter_bytes <= 32764, "over 32764 bytes of parameters", CUDA_ERROR_INVALID_PTX);
  } catch (const Fault& fault) {
    fail(fault.code, "%s; in kernel %.200s, %s", fault.text.c_str(), kernel_.name.c_str(),
         quote_line(outline_.source, line_).c_str());
  }
  emit(exit_threads);
  registers_.assign_rows(kernel_);
  return std::move(kernel_);
}

void Decoder::decode_routine(const Routine& routine, Scope parameters) {
  if (++depth_ > 16) unsupported("recursion");
  std::vector<Scope> callers = std::exchange(scopes_, {std::move(parameters)});
  Cursor cursor = routine.body;
  decode_braces(cursor);
  scopes_.back().labels[end_of_routine] = kernel_.code.size();
  close_scope();
  scopes_ = std::move(callers);
  --depth_;
}

void Decoder::decode_braces(Cursor& cursor) {
  cursor.expect("{");
  scopes_.emplace_back();
  while (!cursor.accept("}")) {
    line_ = cursor.line();
    const std::string_view word = cursor.peek();
    if (word == "{") {
      decode_braces(cursor);
    } else if (word == ".loc" || word == ".pragma") {
      cursor.skip_line();
    } else if (word.starts_with('.')) {
      declare(cursor);
    } else if (!cursor.accept(";")) {
      decode_statement(cursor);
    }
  }
  close_scope();
}

void Decoder::close_scope() {
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const Jump& jump : scope.jumps) {
    if (const auto label = scope.labels.find(jump.label); label != scope.labels.end()) {
      kernel_.code[jump.place].immediate = label->second;
    } else if (scopes_.empty()) {
      unsupported(jump.label);
    } else {
      scopes_.back().jumps.push_back(jump);
    }
  }
}

void Decoder::declare(Cursor& cursor) {
  Scope& scope = scopes_.back();
  const Declaration declaration = parse_declaration(cursor);
  if (declaration.space == ".reg") {
    const bool wide = declaration.type.total_width() == 64;
    for (std::string_view name = declaration.name;; name = cursor.next()) {
      if (cursor.accept("<")) {
        cursor.number();
        cursor.expect(">");
        scope.families[name] = wide;
      } else {
        scope.registers[name] = registers_.fresh(wide);
      }
      if (!cursor.accept(",")) break;
    }
  } else if (declaration.space == ".shared") {
    scope.variables[declaration.name] = place_shared(declaration);
  } else if (declaration.space == ".local" || declaration.space == ".param") {
    scope.variables[declaration.name] = {Space::local, append(kernel_.local_bytes, declaration)};
  } else {
    unsupported(declaration.space);
  }
  cursor.expect(";");
}

Decoder::Variable Decoder::place_shared(const Declaration& declaration) {
  if (declaration.size == 0) return {Space::shared, dynamic_shared_start};
  const auto [entry, added] = shared_.try_emplace(declaration.name);
  if (added)
    entry->second = {Space::shared, static_shared_start + append(kernel_.static_shared_bytes, declaration)};
  return entry->second;
}

void Decoder::decode_statement(Cursor& cursor) {
  statement_start_ = kernel_.code.size();
  std::optional<Operand> guard;
  if (cursor.accept("@")) guard = parse_operand(cursor);
  const std::string_view word = cursor.next();
  if (cursor.accept(":")) {
    scopes_.back().labels[word] = kernel_.code.size();
    if (cursor.accept(".branchtargets"))
      scopes_.back().branch_tables[word] = Statement(word, cursor).operands;
    return;
  }
  Statement statement(word, cursor);
  if (guard && statement.name == "bra") return jump(branch_if<true>, {source(*guard)}, statement[0].name);

  // Any other guarded instruction is jumped over.
  if (guard) emit(branch_if<false>, {source(*guard)}).jumps = true;
  const size_t after_guard = kernel_.code.size();
  const bool known = decode_pipeline(*this, statement) || decode_access(*this, statement) ||
                     decode_conversion(*this, statement) || decode_float(*this, statement) ||
                     decode_integer(*this, statement) || decode_control(statement) ||
                     decode_collective(*this, statement) || decode_matrix(*this, statement) ||
                     decode_warpgroup(*this, statement);
  if (!known || !statement.exhausted()) unsupported();
  if (guard) kernel_.code[after_guard - 1].immediate = kernel_.code.size();
}

bool Decoder::decode_control(Statement& s) {
  s.take("uni");
  if (s.name == "bra") {
    jump(branch, {}, s[0].name);
  } else if (s.name == "brx" && s.take("idx")) {
    uint32_t index = 0;
    for (const Scope& scope : scopes_) {
      const auto table = scope.branch_tables.find(s[1].name);
      if (table == scope.branch_tables.end()) continue;
      for (const Operand& label : table->second) {
        const Value chosen = temporary();
        map(*this, [](uint32_t a, uint32_t b) { return a == b; }, {chosen, source(s[0]), constant(index++)});
        jump(branch_if<true>, {chosen}, label.name);
      }
    }
    emit(trap);
  } else if (s.name == "ret") {
    jump(branch, {}, end_of_routine);
  } else if (s.name == "exit") {
    emit(exit_threads);
  } else if (s.name == "trap") {
    emit(trap);
  } else if (s.name == "call") {
    decode_call(s);
  } else {
    return false;
  }
  return true;
}

void Decoder::decode_call(Statement& s) {
  const size_t named = s[0].name.empty() ? 1 : 0;
  const std::string_view name = s[named].name;
  const std::vector<Operand> none;
  const std::vector<Operand>& results = named == 1 ? s[0].parts : none;
  const std::vector<Operand>& arguments = named + 1 < s.operands.size() ? s[named + 1].parts : none;
  if (name == "cudaGraphSetConditional" && arguments.size() == 2) {
    const Value handle = temporary(b64);
    const Value value = temporary();
    emit_load(*this, address(arguments[0], Space::parameter), b64, {handle});
    emit_load(*this, address(arguments[1], Space::parameter), b32, {value});
    emit(set_conditional, {handle, value});
    return;
  }
  if (name == "__assertfail") {
    emit(trap);
    return;
  }
  const auto found = outline_.functions.find(name);
  if (found == outline_.functions.end()) unsupported(name);
  const Routine& callee = found->second;
  if (callee.results.size() != results.size() || callee.parameters.size() != arguments.size()) unsupported();
  Scope scope;
  for (size_t i = 0; i < results.size(); ++i)
    scope.variables[callee.results[i].name] = variable(results[i].name);
  for (size_t i = 0; i < arguments.size(); ++i) {
    scope.variables[callee.parameters[i].name] = variable(arguments[i].name);
  }
  decode_routine(callee, std::move(scope));
}

void Decoder::jump(Handler handler, std::initializer_list<Value> values, std::string_view label) {
  scopes_.back().jumps.push_back({label, kernel_.code.size()});
  emit(handler, values).jumps = true;
}

Instruction& Decoder::emit(Handler handler, std::span<const Value> values) {
  Instruction instruction{.run = handler, .line = line_};
  if (values.size() > instruction.slots.size()) unsupported();
  for (const Value value : values) instruction.slots[instruction.slot_count++] = value.slot;
  return kernel_.code.emplace_back(instruction);
}

std::optional<Value> Decoder::find_register(std::string_view name) {
  const std::string_view prefix = name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->registers.find(name); found != scope->registers.end()) return found->second;
    if (const auto family = scope->families.find(prefix); family != scope->families.end()) {
      return scope->registers[name] = registers_.fresh(family->second);
    }
  }
  return std::nullopt;
}

std::optional<Value> Decoder::read_special(std::string_view name) {
  static const std::map<std::string_view, Slot> rows = {{"%tid", special::tid},
                                                        {"%ntid", special::ntid},
                                                        {"%ctaid", special::ctaid},
                                                        {"%nctaid", special::nctaid},
                                                        {"%laneid", special::laneid},
                                                        {"%warpid", special::warpid},
                                                        {"%dynamic_smem_size", special::dynamic_shared_size}};
  const size_t dot = name.find('.');
  if (const auto row = rows.find(name.substr(0, dot)); row != rows.end()) {
    return Registers::special(row->second + (dot == std::string_view::npos ? 0 : name.back() - 'x'));
  }
  if (name == "WARP_SZ") return constant(warp_size);
  if (name == "%lanemask_lt") {
    return computed(*this, [](uint32_t lane) { return (1U << lane) - 1; },
                    {Registers::special(special::laneid)});
  }
  if (name == "%globaltimer" || name == "%clock64" || name == "%clock") {
    const Value now = temporary(b64);
    emit(
        [](const Instruction& i, Warp& warp) {
          const uint64_t time =
              std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
          write<uint64_t>(warp, i.slots[0], [&](int) { return time; });
        },
        {now});
    return now;
  }
  return std::nullopt;
}

Decoder::Variable Decoder::variable(std::string_view name) {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->variables.find(name); found != scope->variables.end()) return found->second;
  }
  if (const auto found = outline_.globals.find(name); found != outline_.globals.end()) {
    return {Space::global, found->second};
  }
  if (const auto found = outline_.shared.find(name); found != outline_.shared.end()) {
    return place_shared(found->second);
  }
  unsupported(name);
}

Value Decoder::source(const Operand& operand, Type type) {
  if (!operand.parts.empty()) unsupported();
  if (operand.name.empty()) return constant(operand.bits_as(type));
  if (const std::optional<Value> value = find_register(operand.name)) {
    if (type.total_width() == 64 && !value->wide) unsupported("a narrow register as a 64-bit operand");
    registers_.note_read(*value, statement_start_);
    return operand.negated ? computed(*this, [](uint32_t p) { return p == 0; }, {*value}) : *value;
  }
  if (const std::optional<Value> value = read_special(operand.name)) return *value;
  return constant(variable(operand.name).address + operand.number);
}

Value Decoder::target(const Operand& operand) {
  if (operand.name == "_") return temporary(b64);
  const std::optional<Value> value = find_register(operand.name);
  if (!value) unsupported();
  registers_.note_write(*value, statement_start_);
  return *value;
}

Address Decoder::address(const Operand& operand, Space space) {
  const auto offset = static_cast<int64_t>(operand.number);
  if (operand.name.empty()) return {space, constant(0), offset, true};
  if (find_register(operand.name)) {
    if (space == Space::parameter && depth_ > 1) space = Space::local;
    return {space, source({.name = operand.name}, space <= Space::global ? b64 : b32), offset, false};
  }
  const Variable named = variable(operand.name);
  return {named.space, constant(0), static_cast<int64_t>(named.address) + offset, true};
}

}  // namespace emulator

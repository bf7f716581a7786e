#include "ptx/module.hpp"

#include <elf.h>

#include <cstring>

#include "fault.hpp"
#include "ptx/decoder.hpp"

namespace emulator {
namespace {

std::vector<Declaration> parse_parameters(Cursor& cursor) {
  std::vector<Declaration> parameters;
  if (!cursor.accept("(")) return parameters;
  while (!cursor.accept(")")) {
    parameters.push_back(parse_declaration(cursor));
    cursor.accept(",");
  }
  return parameters;
}

/// Nothing, for a routine that is only declared.
std::optional<Routine> parse_routine(Cursor& cursor) {
  Routine routine;
  routine.results = parse_parameters(cursor);
  routine.name = cursor.next();
  routine.parameters = parse_parameters(cursor);
  while (cursor.peek() != "{") {
    const std::string_view word = cursor.next();
    if (word == ";") return std::nullopt;
    if (word == ".maxntid" || word == ".reqntid") {
      routine.max_threads = cursor.number();
      while (cursor.accept(",")) routine.max_threads *= cursor.number();
    }
  }
  routine.body = cursor;
  cursor.skip_braces();
  return routine;
}

template <class T>
T read(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

}  // namespace

Module::Module(const void* image, Memory& memory, int architecture) : memory_(memory) {
  const char* text = static_cast<const char*>(image);
  if (std::strncmp(text, ELFMAG, SELFMAG) == 0) {
    read_cubin(text);
  } else {
    source_ = text;
    read_ptx(architecture);
  }
}

Module::~Module() {
  for (const uint64_t address : globals_) memory_.release(address, Residence::module);
}

void Module::read_cubin(const char* image) {
  const auto header = read<Elf64_Ehdr>(image);
  const auto section = [&](int i) {
    return read<Elf64_Shdr>(image + header.e_shoff + i * sizeof(Elf64_Shdr));
  };
  const char* names = image + section(header.e_shstrndx).sh_offset;
  constexpr std::string_view prefix = ".text.";
  for (int i = 0; i < header.e_shnum; ++i) {
    const std::string name = names + section(i).sh_name;
    if (name.starts_with(prefix)) kernels[name.substr(prefix.size())].name = name.substr(prefix.size());
  }
}

void Module::read_ptx(int architecture) {
  const std::vector<Token> tokens = tokenize(source_);
  Cursor cursor(tokens.data());
  require(cursor.peek() == ".version", "the image is neither PTX nor a cubin", CUDA_ERROR_INVALID_IMAGE);
  Outline outline{.source = source_};
  std::vector<Routine> entries;
  try {
    while (!cursor.peek().empty()) {
      const std::string_view word = cursor.peek();
      if (word == ".version" || word == ".address_size" || word == ".file" || word == ".pragma") {
        cursor.skip_line();
      } else if (cursor.accept(".target")) {
        const int target = std::stoi(std::string(cursor.peek().substr(std::strlen("sm_"))));
        require(target <= architecture, "the PTX is for a newer GPU", CUDA_ERROR_INVALID_PTX);
        cursor.skip_line();
      } else if (cursor.accept(".section")) {
        cursor.next();
        cursor.skip_braces();
      } else if (cursor.accept(".entry")) {
        if (auto routine = parse_routine(cursor)) entries.push_back(*routine);
      } else if (cursor.accept(".func")) {
        if (auto routine = parse_routine(cursor)) outline.functions[routine->name] = *routine;
      } else if (word == ".global" || word == ".const") {
        define_global(cursor, outline);
      } else if (word == ".shared") {
        const Declaration declaration = parse_declaration(cursor);
        outline.shared[declaration.name] = declaration;
        cursor.expect(";");
      } else if (!cursor.accept(".visible") && !cursor.accept(".extern") && !cursor.accept(".weak")) {
        unsupported(word);
      }
    }
  } catch (const Fault& fault) {
    fail(fault.code, "%s; %s", fault.text.c_str(), quote_line(source_, cursor.line()).c_str());
  }
  for (const Routine& entry : entries) kernels[std::string(entry.name)] = Decoder(outline).decode(entry);
}

void Module::define_global(Cursor& cursor, Outline& outline) {
  const Declaration declaration = parse_declaration(cursor);
  const Allocation& allocation = memory_.allocate(declaration.size, Residence::module);
  globals_.push_back(outline.globals[declaration.name] = allocation.address);
  std::memset(allocation.bytes.get(), 0, allocation.size);
  if (cursor.accept("=")) {
    const Operand initial = parse_operand(cursor);
    const int size = declaration.type.total_width() / 8;
    uint64_t address = allocation.address;
    for (const Operand& element : initial.parts.empty() ? std::vector{initial} : initial.parts) {
      if (!element.name.empty() && !outline.globals.contains(element.name)) unsupported(element.name);
      const uint64_t base = element.name.empty() ? 0 : outline.globals[element.name];
      const uint64_t bits = base + element.bits_as(declaration.type);
      std::memcpy(memory_.at(address, size), &bits, size);
      address += size;
    }
  }
  cursor.expect(";");
}

}  // namespace emulator

#include "base/npy.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>

#include <supple/half.hpp>
#include <supple/objects.hpp>
#include <supple/tensor_files.hpp>

#include "base/error.hpp"
#include "base/memory.hpp"

namespace supple {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

std::string type_code(const TypeInfo& info) {
  if (info.kind > TypeKind::floating) return {};
  return fmt::format("{}{}", "biuf"[static_cast<int>(info.kind)], info.size);
}

/// The text after `key` and its colon in the header, which is a Python dictionary.
std::string_view field(std::string_view header, std::string_view key) {
  const std::size_t value = header.find_first_not_of(": ", header.find(':', header.find(key)));
  require<InputError>(value != std::string_view::npos, "its header has no {}", key);
  return header.substr(value);
}

Tensor::Shape parse_shape(std::string_view text) {
  require<InputError>(text.starts_with('(') && text.find(')') != std::string_view::npos,
                      "its shape is damaged");
  Tensor::Shape shape;
  for (std::size_t at = 1; text[at = text.find_first_not_of(", L", at)] != ')';) {
    const auto [end, error] = std::from_chars(&text[at], text.end(), shape.emplace_back());
    require<InputError>(error == std::errc() && std::ssize(shape) <= max_rank, "its shape is damaged");
    at = end - text.begin();
  }
  return shape;
}

/// An element is `length` units of `unit` bytes. Only a string has more than one.
struct Descriptor {
  DataType type{};
  std::int64_t unit = 0;
  std::int64_t length = 1;
};

Descriptor parse_descriptor(std::string_view text) {
  const std::string_view code = text.substr(text.empty() ? 0 : 1);
  const auto* info = std::ranges::find(data_types, code, type_code);
  if (info != std::end(data_types) && info->kind <= TypeKind::floating) return {info->type, info->size};
  int length = 0;
  if ((code.starts_with('U') || code.starts_with('S')) &&
      std::from_chars(code.begin() + 1, code.end(), length).ptr == code.end() && length > 0) {
    return {DataType::string, code[0] == 'U' ? 4 : 1, length};
  }
  fail<InputError>("its element type {} is not supported", quote(text));
}

/// From bytes or code points, which are padded with zeros.
std::string read_text(const std::byte* source, std::int64_t unit, std::int64_t length) {
  std::string text;
  for (std::int64_t i = 0; i < length; ++i) {
    utf8proc_int32_t code = 0;
    std::memcpy(&code, source + i * unit, unit);
    require<InputError>(utf8proc_codepoint_valid(code), "it holds text that is not Unicode");
    utf8proc_uint8_t bytes[4] = {static_cast<utf8proc_uint8_t>(code)};
    text.append(reinterpret_cast<const char*>(bytes), unit == 1 ? 1 : utf8proc_encode_char(code, bytes));
  }
  return text.erase(text.find_last_not_of('\0') + 1);
}

/// Reads elements that are stored with the first axis running fastest.
void copy_from_fortran_order(const std::byte* source, const Tensor::Shape& shape, std::int64_t count,
                             std::int64_t width, std::byte* target) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::int64_t stored = 0;
    for (std::int64_t rest = i, axis = std::ssize(shape); axis-- > 0; rest /= shape[axis]) {
      stored = stored * shape[axis] + rest % shape[axis];
    }
    std::copy_n(source + stored * width, width, target + i * width);
  }
}

void write_file(const std::filesystem::path& path, std::string_view code, const Tensor::Shape& shape,
                std::span<const std::byte> data) {
  std::string sizes;
  for (const std::int64_t size : shape) sizes += fmt::format("{},", size);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", code, sizes);
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');

  std::ofstream file(path, std::ios::binary);
  file << magic << '\1' << '\0' << static_cast<char>(header.size() % 256)
       << static_cast<char>(header.size() / 256) << header;
  file.write(reinterpret_cast<const char*>(data.data()), std::ssize(data));
  file.close();
  if (!file)
    fail<RunError>("cannot write {}: {}", quote(path.string()), std::generic_category().message(errno));
}

/// A byte that is not UTF-8 becomes the replacement character.
void write_strings(const std::filesystem::path& path, const Tensor& tensor) {
  std::vector<std::u32string> strings;
  std::size_t length = 1;
  for (std::string_view rest : tensor.values<String>()) {
    std::u32string& codes = strings.emplace_back();
    for (utf8proc_int32_t code = 0; !rest.empty(); codes.push_back(code < 0 ? U'\uFFFD' : code)) {
      const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(rest.data());
      rest.remove_prefix(std::max<utf8proc_ssize_t>(utf8proc_iterate(bytes, std::ssize(rest), &code), 1));
    }
    length = std::max(length, codes.size());
  }
  std::u32string padded;
  for (const std::u32string& codes : strings) padded.append(codes).append(length - codes.size(), 0);
  write_file(path, fmt::format("U{}", length), tensor.shape(), as_bytes(std::span(padded)));
}

/// NumPy's format has neither bfloat16 nor the narrow types.
Tensor widened(const Tensor& tensor) {
  return visit_type(tensor.type(), [&]<class T>(T element) {
    if constexpr (std::is_class_v<T>) {
      using Wide = decltype(widen(element));
      Tensor wide(data_type_of<Wide>, tensor.shape());
      std::ranges::transform(tensor.values<T>(), wide.values<Wide>().begin(), [](T x) { return widen(x); });
      return wide;
    } else {
      return tensor;
    }
  });
}

}  // namespace

Tensor parse_npy(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  require<InputError>(!text.starts_with("PK"), "it is an .npz archive: save each array with numpy.save");
  require<InputError>(text.starts_with(magic) && text.size() >= 12, "it is not a NumPy .npy file");
  const std::size_t length_bytes = text[6] == 1 ? 2 : 4;
  std::uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, &text[8], length_bytes);
  const std::size_t start = 8 + length_bytes + header_bytes;
  require<InputError>(start <= text.size(), "it is truncated, inside its header");
  const std::string_view header = text.substr(8 + length_bytes, header_bytes);

  std::string_view descriptor = field(header, "descr");
  descriptor = descriptor.substr(1, descriptor.find(descriptor[0], 1) - 1);
  const Tensor::Shape shape = parse_shape(field(header, "shape"));
  const auto [type, unit, length] = parse_descriptor(descriptor);
  const std::int64_t count = element_count(shape, type);
  const std::int64_t width = unit * length;
  const std::span data = file.subspan(start);
  require<InputError>(count >= 0 && count <= std::ssize(data) / width,
                      "it is truncated: {} bytes do not fill {} {}", data.size(), type, to_string(shape));

  const Memory memory = Allocator().allocate(count * width);
  std::byte* target = memory.get();
  if (field(header, "fortran_order").starts_with("True")) {
    copy_from_fortran_order(data.data(), shape, count, width, target);
  } else {
    std::copy_n(data.data(), count * width, target);
  }
  if (descriptor[0] == '>') {
    for (std::int64_t i = 0; i < count * length; ++i)
      std::reverse(target + i * unit, target + (i + 1) * unit);
  }
  if (type != DataType::string) return {type, shape, target, memory};
  std::vector<std::string> strings;
  for (std::int64_t i = 0; i < count; ++i) strings.push_back(read_text(target + i * width, unit, length));
  return make_strings(strings, shape);
}

void write_tensor(const std::filesystem::path& path, const Tensor& tensor) {
  if (tensor.type() == DataType::bfloat16 || is_narrow(tensor.type()))
    return write_tensor(path, widened(tensor));
  if (tensor.type() == DataType::string) return write_strings(path, tensor);
  if (is_container(tensor.type())) {
    std::int64_t count = 0;
    for (const Tensor& item : items_of(tensor))
      write_tensor(std::filesystem::path(path).replace_extension(fmt::format("{}.npy", count++)), item);
    return write_tensor(path, Tensor(DataType::int64, {}, &count));
  }
  write_file(
      path, type_code(info_of(tensor.type())), tensor.shape(),
      {static_cast<const std::byte*>(tensor.data()), static_cast<std::size_t>(tensor.size_in_bytes())});
}

std::string safe_file_name(std::string_view name) {
  constexpr std::size_t longest = 120;
  std::string stem;
  const std::string printable = escape(name);  // Its bytes past ASCII are whole, harmless characters.
  std::size_t start = printable.size() - std::min(printable.size(), longest);
  while ((printable[start] & 0xC0) == 0x80) ++start;
  for (const char c : printable.substr(start)) {
    const bool is_plain =
        ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z') || ('0' <= c && c <= '9') || (c & 0x80) != 0;
    stem += is_plain || ((c == '.' || c == '-') && !stem.empty()) ? c : '_';
  }
  return stem.empty() ? "_" : stem;
}

}  // namespace supple

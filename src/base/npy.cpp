#include "base/npy.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>

#include <supple/half.hpp>
#include <supple/tensor_files.hpp>

#include "base/error.hpp"
#include "base/memory.hpp"

namespace supple {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

std::string type_code(const TypeInfo& info) {
  if (info.kind > TypeKind::floating) return "?";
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

/// Reads elements that are stored with the first axis running fastest.
void copy_from_fortran_order(const std::byte* source, const Tensor& tensor) {
  const Tensor::Shape& shape = tensor.shape();
  const int width = size_of(tensor.type());
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    std::int64_t stored = 0;
    for (std::int64_t rest = i, axis = std::ssize(shape); axis-- > 0; rest /= shape[axis]) {
      stored = stored * shape[axis] + rest % shape[axis];
    }
    std::copy_n(source + stored * width, width, static_cast<std::byte*>(tensor.data()) + i * width);
  }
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
  std::uint32_t length = 0;
  std::memcpy(&length, &text[8], length_bytes);
  const std::size_t start = 8 + length_bytes + length;
  require<InputError>(start <= text.size(), "it is truncated, inside its header");
  const std::string_view header = text.substr(8 + length_bytes, length);

  std::string_view descriptor = field(header, "descr");
  descriptor = descriptor.substr(1, descriptor.find(descriptor[0], 1) - 1);
  const auto* info = std::ranges::find(data_types, descriptor.substr(descriptor.empty() ? 0 : 1), type_code);
  if (info == std::end(data_types))
    fail<InputError>("its element type {} is not supported", quote(descriptor));
  const Tensor::Shape shape = parse_shape(field(header, "shape"));
  const std::int64_t count = element_count(shape, info->type);
  const std::span data = file.subspan(start);
  require<InputError>(count >= 0 && count * info->size <= std::ssize(data),
                      "it is truncated: {} bytes do not fill {} {}", data.size(), info->type,
                      to_string(shape));

  Tensor tensor(info->type, shape);
  auto* target = static_cast<std::byte*>(tensor.data());
  if (field(header, "fortran_order").starts_with("True")) {
    copy_from_fortran_order(data.data(), tensor);
  } else {
    std::copy_n(data.data(), tensor.size_in_bytes(), target);
  }
  if (descriptor[0] == '>') {
    for (std::int64_t i = 0; i < count; ++i)
      std::reverse(target + i * info->size, target + (i + 1) * info->size);
  }
  return tensor;
}

void write_tensor(const std::filesystem::path& path, const Tensor& tensor) {
  require<RunError>(!holds_handles(tensor.type()), "a .npy file cannot hold a {}", tensor.type());
  if (tensor.type() == DataType::bfloat16 || is_narrow(tensor.type()))
    return write_tensor(path, widened(tensor));
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) sizes += fmt::format("{},", size);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}",
                                   type_code(info_of(tensor.type())), sizes);
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');

  std::ofstream file(path, std::ios::binary);
  file << magic << '\1' << '\0' << static_cast<char>(header.size() % 256)
       << static_cast<char>(header.size() / 256) << header;
  file.write(static_cast<const char*>(tensor.data()), tensor.size_in_bytes());
  file.close();
  if (!file)
    fail<RunError>("cannot write {}: {}", quote(path.string()), std::generic_category().message(errno));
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

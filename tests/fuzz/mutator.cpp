// Mutates a Protocol Buffers message field by field. A change of bytes alone nearly always breaks the length
// of some enclosing message, and the search would never get past the parser.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer names these.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace {

using protozero::pbf_wire_type;
using Dice = std::minstd_rand;

struct Field {
  std::uint32_t tag = 0;
  pbf_wire_type type{};
  std::uint64_t number = 0;
  std::string bytes;
};

using Message = std::vector<Field>;

/// Nothing if the bytes are not a message, as those of a name or a tensor seldom are.
std::optional<Message> parse(const std::string& bytes) try {
  Message message;
  for (protozero::pbf_reader reader(bytes); reader.next();) {
    Field& field = message.emplace_back(Field{reader.tag(), reader.wire_type()});
    if (field.tag > 30 || field.type == pbf_wire_type::fixed64) return std::nullopt;
    if (field.type == pbf_wire_type::varint) field.number = reader.get_uint64();
    if (field.type == pbf_wire_type::fixed32) field.number = reader.get_fixed32();
    if (field.type == pbf_wire_type::length_delimited) field.bytes = reader.get_string();
  }
  return message.empty() ? std::nullopt : std::optional(message);
} catch (const protozero::exception&) {
  return std::nullopt;
}

std::string serialize(const Message& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message) {
    if (field.type == pbf_wire_type::varint) writer.add_uint64(field.tag, field.number);
    if (field.type == pbf_wire_type::fixed32) writer.add_fixed32(field.tag, field.number);
    if (field.type == pbf_wire_type::length_delimited) writer.add_string(field.tag, field.bytes);
  }
  return bytes;
}

/// Larger fields are likelier, since they hold more to change.
std::size_t pick(const Message& message, Dice& dice) {
  std::vector<std::size_t> weights;
  for (const Field& field : message) weights.push_back(8 + std::min<std::size_t>(field.bytes.size(), 400));
  return std::discrete_distribution<std::size_t>(weights.begin(), weights.end())(dice);
}

std::uint64_t odd_number(std::uint64_t old, Dice& dice) {
  const std::uint64_t power = std::uint64_t{1} << dice() % 64;
  const std::uint64_t most = std::numeric_limits<std::int64_t>::max();
  const auto choices = std::to_array<std::uint64_t>(
      {0, 1, old + 1, old - 1, -old, dice() % 28, -(dice() % 5), power, power - 1, -power, most, most + 1});
  return choices[dice() % choices.size()];
}

void mutate_bytes(std::string& bytes, Dice& dice) {
  if (!bytes.empty() && bytes.size() % 8 == 0 && dice() % 2 == 0) {  // Perhaps sizes, axes or indices.
    char* place = &bytes[dice() % (bytes.size() / 8) * 8];
    std::uint64_t number = 0;
    std::copy_n(place, 8, reinterpret_cast<char*>(&number));
    number = odd_number(number, dice);
    std::copy_n(reinterpret_cast<char*>(&number), 8, place);
    return;
  }
  const std::size_t size = bytes.size();
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
}

void mutate(std::string& bytes, Dice& dice) {
  std::optional<Message> message = parse(bytes);
  if (!message || dice() % 64 == 0) return mutate_bytes(bytes, dice);
  const auto field = message->begin() + static_cast<std::ptrdiff_t>(pick(*message, dice));
  const auto choice = dice() % 32;
  if (choice == 0) {
    message->erase(field);
  } else if (choice == 1) {
    message->insert(field, Field(*field));
  } else if (choice == 2) {
    std::swap(*field, (*message)[dice() % message->size()]);
  } else if (choice == 3) {
    field->tag = 1 + dice() % 25;
  } else if (field->type == pbf_wire_type::length_delimited) {
    mutate(field->bytes, dice);
  } else {
    field->number = odd_number(field->number, dice);
  }
  bytes = serialize(*message);
}

/// Brings over a field from the same place in `donor`: a node, an attribute, an operator's name.
void graft(std::string& bytes, const std::string& donor, Dice& dice) {
  std::optional<Message> message = parse(bytes);
  const std::optional<Message> offered = parse(donor);
  if (!message || !offered) return void(bytes = donor);
  const Field& gift = (*offered)[pick(*offered, dice)];
  std::vector<Field*> alike;
  for (Field& field : *message) {
    if (field.tag == gift.tag && field.type == gift.type) alike.push_back(&field);
  }
  if (alike.empty() || dice() % 8 == 0) {
    message->push_back(gift);
  } else if (Field& field = *alike[dice() % alike.size()]; dice() % 8 == 0 || gift.bytes.empty()) {
    field = gift;
  } else {
    graft(field.bytes, gift.bytes, dice);
  }
  bytes = serialize(*message);
}

std::size_t hand_back(const std::string& bytes, std::uint8_t* data, std::size_t max_size) {
  return std::copy_n(bytes.begin(), std::min(bytes.size(), max_size), data) - data;
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  Dice dice(seed);
  std::string bytes(data, data + size);
  mutate(bytes, dice);
  return hand_back(bytes, data, max_size);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* data, std::size_t size,
                                                 const std::uint8_t* donor, std::size_t donor_size,
                                                 std::uint8_t* result, std::size_t max_size, unsigned seed) {
  Dice dice(seed);
  std::string bytes(data, data + size);
  graft(bytes, std::string(donor, donor + donor_size), dice);
  return hand_back(bytes, result, max_size);
}
// NOLINTEND(readability-identifier-naming)

#include "api/state.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/objects.hpp"

namespace supple::api {
namespace {

/// If `name` fits `pattern`: `replacement`, with each `*` standing for what the pattern's matched.
std::optional<std::string> translate(std::string_view name, std::string_view pattern,
                                     std::string_view replacement) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos)
    return name == pattern ? std::optional<std::string>(replacement) : std::nullopt;
  if (!name.starts_with(pattern.substr(0, star))) return std::nullopt;
  const std::size_t place = replacement.find('*');
  for (std::size_t end = star; end <= name.size(); ++end) {
    if (const auto rest =
            translate(name.substr(end), pattern.substr(star + 1), replacement.substr(place + 1))) {
      return fmt::format("{}{}{}", replacement.substr(0, place), name.substr(star, end - star), *rest);
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<State> match_states(const Engine& engine, const std::map<std::string, std::string>& carry) {
  std::vector<State> states;
  for (const auto& [from, to] : carry) {
    if (std::ranges::count(from, '*') != std::ranges::count(to, '*')) {
      fail<InputError>("carry: {} and {} need the same number of *", quote(from), quote(to));
    }
    const std::size_t before = states.size();
    for (const int output : engine.plain_request().outputs) {
      const auto name = translate(engine.source().outputs[output].name, from, to);
      if (!name) continue;
      const int input = engine.find_input(*name);
      if (std::ranges::any_of(states,
                              [&](const State& s) { return s.input == input || s.output == output; })) {
        fail<InputError>("carry: {} or its output is carried twice", quote(*name));
      }
      if (engine.source().inputs[input].may_be_none || engine.source().outputs[output].may_be_none)
        fail<InputError>("carry: {} or its output is an optional, which cannot be carried", quote(*name));
      const auto wanted = engine.source().inputs[input].dtype;
      if (const auto given = engine.source().outputs[output].dtype; given && given != wanted) {
        fail<InputError>("carry: the output is {}, but {} is {}", *given, quote(*name), *wanted);
      }
      states.push_back({input, output});
    }
    if (states.size() == before) fail<InputError>("carry: {} matches no output", quote(from));
  }
  return states;
}

runtime::Slot select_rows(const runtime::Slot& source, std::span<const int64_t> rows, runtime::Device& device,
                          runtime::Stream& stream) {
  require<InputError>(!is_container(source.type), "it is a {}, which has no rows", source.type);
  require<InputError>(!source.shape.empty(), "it is a scalar, which has no rows");
  // Spare room along a later axis is kept, so that the next append need not move everything again.
  runtime::Slot result{.type = source.type, .shape = source.shape};
  if (source.padded_axis > 0) result.shape[source.padded_axis] = source.room;
  result.shape[0] = 1;
  const int64_t row_bytes = result.size_in_bytes();
  result.shape[0] = std::ssize(rows);
  result.claim(result.size_in_bytes(), device);
  for (std::byte* target = result.data; const int64_t row : rows) {
    require<InputError>(0 <= row && row < source.shape[0], "row {} is outside [0, {})", row, source.shape[0]);
    stream.copy(target, source.data + row * row_bytes, row_bytes);
    target += row_bytes;
  }
  if (source.padded_axis > 0) {
    result.shape[source.padded_axis] = source.shape[source.padded_axis];
    result.padded_axis = source.padded_axis;
    result.room = source.room;
  }
  return result;
}

Tensor take_objects(runtime::Slot& slot, runtime::Device& device, runtime::Stream& stream) {
  const Tensor handles = slot.to_host(device, stream);
  if (handles.type() != DataType::optional) return handles.clone();
  return handles.size() > 0 ? handles_of(handles)[0]->clone() : Tensor();
}

void own_objects(runtime::Slot& slot, runtime::Device& device, runtime::Stream& stream) {
  if (!holds_handles(slot.type)) return;
  runtime::Slot own;
  own.assign(slot, device, stream);
  const Tensor objects = take_objects(own, device, stream);
  own.from_tensor(objects, device, stream);
  own.own(device, stream);
  stream.synchronize();
  own.owner = Memory(std::make_shared<std::pair<Memory, Tensor>>(own.owner, objects), own.data);
  slot = std::move(own);
}

}  // namespace supple::api

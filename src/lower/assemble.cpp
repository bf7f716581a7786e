#include <algorithm>
#include <cstring>
#include <memory_resource>
#include <unordered_map>
#include <utility>

#include "base/error.hpp"
#include "base/interruption.hpp"
#include "lower/draft.hpp"
#include "lower/memory_plan.hpp"
#include "lower/sizes.hpp"

namespace supple::lower {
namespace {

using math::IntegerOp;
using runtime::Register;

/// Lays out a launch's parameters. The arrays that no size reaches are left out of what each plan copies.
class Words {
 public:
  Words(const DraftLaunch& launch, const std::vector<const void*>& varying, runtime::Region& region) {
    for (const DraftLaunch::Piece& piece : launch.pieces) places_[piece.words.data()] = {&piece};
    place_of(launch.pieces[0].words.data()).is_copied = true;
    for (const void* field : varying) {
      for (; !place_of(field).is_copied; field = place_of(field).piece->pointer)
        place_of(field).is_copied = true;
    }
    std::vector<int64_t>& words = region.words;
    for (const DraftLaunch::Piece& piece : launch.pieces) {
      Place& place = place_of(piece.words.data());
      if (place.is_copied) {
        place.index = static_cast<int>(words.size());
        words.insert(words.end(), piece.words.begin(), piece.words.end());
      } else {
        place.words = region.fixed_arrays.emplace_back(piece.words).data();
      }
    }
    for (auto& [start, place] : places_) {
      if (place.is_copied) place.words = &words[place.index];
    }
    for (const DraftLaunch::Piece& piece : std::span(launch.pieces).subspan(1)) {
      const Place& place = place_of(piece.words.data());
      if (place.is_copied) region.pointer_words.push_back(index_of(piece.pointer));
      at(piece.pointer) = place.is_copied ? place.index : reinterpret_cast<std::intptr_t>(place.words);
    }
  }

  int64_t& at(const void* field) { return place_of(field).words[offset_of(field)]; }
  /// Among the region's words, for a field that is copied.
  int index_of(const void* field) { return place_of(field).index + offset_of(field); }

 private:
  struct Place {
    const DraftLaunch::Piece* piece = nullptr;
    bool is_copied = false;
    int index = 0;
    int64_t* words = nullptr;
  };

  Place& place_of(const void* field) { return places_.lower_bound(field)->second; }
  int offset_of(const void* field) {
    return static_cast<int>(static_cast<const int64_t*>(field) - place_of(field).piece->words.data());
  }

  std::byte room_[1024];
  std::pmr::monotonic_buffer_resource arena_{room_, sizeof room_};
  std::pmr::map<const void*, Place, std::greater<>> places_{&arena_};
};

class RegionAssembler {
 public:
  RegionAssembler(Draft& draft, const DraftRegion& source, runtime::Region& region, runtime::Device& device)
      : draft_(draft),
        source_(source),
        region_(region),
        device_(device),
        sizes_(region.sizes, draft.used_symbols),
        details_(region.details, draft.used_symbols) {}

  void run() {
    for (const ir::Node* node : source_.requirements) add_check(*node);
    for (const auto& [slot, type, shape] : source_.labels)
      region_.labels.push_back({slot, type, sizes_.compile(shape)});
    place_buffers();
    for (const DraftLaunch& launch : source_.launches) add_launch(launch);

    // The words have stopped moving, so offsets can become pointers.
    for (const int word : region_.pointer_words) {
      region_.words[word] = reinterpret_cast<std::intptr_t>(&region_.words[region_.words[word]]);
    }
    for (runtime::Launch& launch : region_.launches) {
      Interruptible::check_in();
      launch.kernel = device_.kernels().prepare(launch.name, &region_.words[launch.parameters]);
    }
  }

 private:
  void add_check(const ir::Node& node) {
    const auto& [condition, message, details] = *node.as<ir::Require>();
    runtime::Check check{sizes_.compile(condition), join(node.origins), message};
    for (const ir::Detail& detail : details)
      check.details.push_back({sizes_.compile(detail.sizes), detail.is_shape});
    region_.checks.push_back(std::move(check));
  }

  void place_buffers() {
    std::map<int, std::size_t> positions;
    std::vector<Lifetime> lifetimes;
    for (int index = 0; const DraftLaunch& launch : source_.launches) {
      for (const DraftLaunch::Place& place : launch.places) {
        const Buffer& buffer = draft_.buffers[place.layout.buffer];
        if (buffer.weight || buffer.slot != runtime::no_base) continue;
        const auto [entry, is_new] = positions.emplace(place.layout.buffer, lifetimes.size());
        if (is_new) lifetimes.push_back({buffer.bytes, index, index});
        lifetimes[entry->second].last = index;
      }
      ++index;
    }

    const std::vector<int> cells = assign_cells(lifetimes);
    std::vector<Register> starts;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const Register bytes = sizes_.compile(lifetimes[i].bytes);
      if (cells[i] == std::ssize(starts)) starts.push_back(bytes);
      if (starts[cells[i]] != bytes) starts[cells[i]] = sizes_.emit(IntegerOp::max, starts[cells[i]], bytes);
    }
    Register end = sizes_.compile(0);
    for (Register& cell : starts) end = sizes_.emit(IntegerOp::add, end, aligned(std::exchange(cell, end)));
    region_.workspace_bytes = end;
    for (const auto& [buffer, position] : positions) offsets_[buffer] = starts[cells[position]];

    for (const int id : source_.buffers) {
      const Buffer& buffer = draft_.buffers[id];
      if (buffer.slot != runtime::no_base)
        region_.claims.push_back({buffer.slot, sizes_.compile(buffer.bytes)});
    }
  }

  /// On a GPU, a mask that grows with each token then seldom moves the tensors after it, and their launches
  /// keep their arguments.
  Register aligned(Register bytes) {
    const int64_t alignment = draft_.program.is_on_gpu ? 1024 : memory_alignment;
    const Register line = sizes_.compile(alignment);
    const Register padded = sizes_.emit(IntegerOp::add, bytes, sizes_.compile(alignment - 1));
    return sizes_.emit(IntegerOp::multiply, sizes_.emit(IntegerOp::divide, padded, line), line);
  }

  /// A buffer's base, and its offset from that.
  std::pair<runtime::SlotId, Register> locate(int id) {
    const Buffer& buffer = draft_.buffers[id];
    if (buffer.slot != runtime::no_base) return {buffer.slot, sizes_.compile(0)};
    if (!buffer.weight) return {runtime::workspace_base, offsets_.at(id)};
    if (!offsets_.contains(id)) {
      const ConstMemory& memory = draft_.program.constants.emplace_back(device_.upload(*buffer.weight));
      offsets_[id] = sizes_.compile(reinterpret_cast<std::intptr_t>(memory.get()));
      region_.weight_bytes += buffer.weight->size_in_bytes();
    }
    return {runtime::weights_base, offsets_[id]};
  }

  void add_launch(const DraftLaunch& source) {
    Interruptible::check_in();
    runtime::Launch launch{source.name,
                           source.origins,
                           join(source.origins),
                           nullptr,
                           static_cast<int>(region_.words.size()),
                           sizes_.compile(source.elements)};
    std::vector<const void*> varying;
    for (const DraftLaunch::Size& size : source.sizes) varying.push_back(size.field);
    for (const DraftLaunch::Place& place : source.places) varying.push_back(place.field);
    Words words(source, varying, region_);

    for (const auto& [field, value] : source.sizes)
      region_.size_words.emplace_back(words.index_of(field), sizes_.compile(value));
    for (const auto& [field, layout, written] : source.places) {
      const int buffer = layout.buffer;
      const Dim offset = layout.offset * size_of(layout.type);
      const auto [base, start] = locate(buffer);
      const math::Address address{0, base, layout.type};
      std::memcpy(&words.at(field), &address, sizeof address);
      const Register total = offset == 0 ? start : sizes_.emit(IntegerOp::add, start, sizes_.compile(offset));
      region_.size_words.emplace_back(words.index_of(&field->offset), total);
      launch.touches_status = launch.touches_status || base == runtime::status_base;
      if (base == runtime::status_base) continue;
      launch.uses.push_back({base, start, sizes_.compile(draft_.buffers[buffer].bytes), written, layout.type,
                             details_.compile(layout.offset), details_.compile(layout.sizes),
                             details_.compile(layout.strides)});
    }
    for (const int buffer : source.packed) {
      const std::shared_ptr<Weight>& weight = draft_.buffers[buffer].weight;
      draft_.program.weights.push_back(weight);
      launch.packed_bytes += weight->size_in_bytes();
    }
    launch.work = sizes_.compile(launch.packed_bytes);
    for (const runtime::Use& use : launch.uses) {
      launch.work = sizes_.emit(IntegerOp::add, launch.work, use.bytes);
    }
    launch.ends = {static_cast<int>(region_.words.size()), static_cast<int>(region_.size_words.size()),
                   static_cast<int>(region_.pointer_words.size())};
    launch.is_sparse = source.is_sparse;
    launch.is_on_host = source.is_on_host;
    launch.late_outputs = source.late_outputs;
    launch.effort = details_.compile(source.effort);
    region_.replayable = region_.replayable && source.replayable;
    region_.weight_bytes += launch.packed_bytes;
    region_.launches.push_back(std::move(launch));
  }

  Draft& draft_;
  const DraftRegion& source_;
  runtime::Region& region_;
  runtime::Device& device_;
  SizeCompiler sizes_;
  SizeCompiler details_;
  std::unordered_map<int, Register> offsets_;
};

}  // namespace

void assemble(Draft& draft, runtime::Device& device) {
  // The workspace is reused by the next region, so what outlives its own needs a slot.
  for (int id = 0; const DraftRegion& region : draft.regions) {
    for (const DraftLaunch& launch : region.launches) {
      for (const DraftLaunch::Place& place : launch.places) {
        Buffer& buffer = draft.buffers[place.layout.buffer];
        if (!buffer.weight && buffer.slot == runtime::no_base && buffer.region != id)
          buffer.slot = draft.add_slot();
      }
    }
    ++id;
  }
  draft.program.regions.resize(draft.regions.size());
  for (int id = 0; runtime::Region & region : draft.program.regions) {
    region.id = id;
    RegionAssembler(draft, draft.regions[id++], region, device).run();
  }
  device.finish_preparing(draft.program);
}

std::string join(const ir::Origins& origins) {
  constexpr std::size_t shown = 4;
  std::string text;
  for (const std::string_view origin : std::span(origins).first(std::min(origins.size(), shown))) {
    text.append(text.empty() ? "" : ", ").append(origin);
  }
  return origins.size() > shown ? fmt::format("{} and {} more", text, origins.size() - shown) : text;
}

}  // namespace supple::lower

#include "runtime/plan.hpp"

#include <fmt/args.h>

#include <algorithm>

#include "base/error.hpp"

namespace supple::runtime {
namespace {

constexpr int64_t launch_work = 256;
constexpr std::size_t typical_args_bytes = 256;

[[noreturn]] void report(const Check& check, std::span<const int64_t> registers) {
  fmt::dynamic_format_arg_store<fmt::format_context> texts;
  for (const Check::Detail& detail : check.details) {
    std::vector<int64_t> sizes;
    for (const Register size : detail.sizes) sizes.push_back(registers[size]);
    texts.push_back(detail.is_shape ? to_string(sizes) : std::to_string(sizes[0]));
  }
  fail<RunError>("{}: {}", check.origins, fmt::vformat(check.message, texts));
}

std::uint64_t hash_key(const Region& region, std::span<const int64_t> symbols) {
  std::uint64_t hash = 0;
  for (const auto& load : region.sizes.loads) hash = (hash + symbols[load.symbol]) * 0x9E3779B97F4A7C15;
  return hash;
}

}  // namespace

Plan::Plan(const Region& region, std::span<const int64_t> symbols)
    : arena_(region.words.size() * sizeof(int64_t) + (region.launches.size() + 1) * typical_args_bytes) {
  const bool exact = region.sizes.run(symbols, registers);
  for (const Check& check : region.checks) {
    if (registers[check.condition] == 0) report(check, registers);
  }
  const int64_t tensor_bytes = workspace_bytes = registers[region.workspace_bytes];
  const auto too_large = [&](const Region::Claim& claim) { return registers[claim.bytes] > max_size; };
  require<RunError>(exact && tensor_bytes <= max_size && std::ranges::none_of(region.claims, too_large),
                    "the size of a tensor overflows");

  auto* words = table<int64_t>(std::ssize(region.words));
  std::ranges::copy(region.words, words);
  for (const auto& [word, size] : region.size_words) words[word] = registers[size];
  const auto shift =
      reinterpret_cast<std::intptr_t>(words) - reinterpret_cast<std::intptr_t>(region.words.data());
  for (const int word : region.pointer_words) words[word] += shift;

  kernels.reserve(region.launches.size());
  launches.reserve(region.launches.size());
  works.reserve(region.launches.size());
  for (const Launch& launch : region.launches) {
    if (registers[launch.elements] == 0) continue;
    scratch_end_ = tensor_bytes;
    kernels.push_back(launch.kernel->bind(words + launch.parameters, *this));
    launches.push_back(&launch);
    int64_t& own = works.emplace_back(launch_work + launch.packed_bytes);
    for (const Use& use : launch.uses) own += registers[use.bytes];
    work = std::min(work + own, max_size);
  }
}

math::Address Plan::scratch(int64_t bytes) {
  require<RunError>(0 <= bytes && bytes <= max_size, "the size of a kernel's scratch memory overflows");
  const math::Address address{scratch_end_, workspace_base};
  scratch_end_ += (bytes + memory_alignment - 1) / memory_alignment * memory_alignment;
  workspace_bytes = std::max(workspace_bytes, scratch_end_);
  return address;
}

void* Plan::allocate(int64_t bytes) {
  return arena_.allocate(static_cast<std::size_t>(std::max<int64_t>(bytes, 1)));
}

Plan* PlanCache::search(const Region& region, std::span<const int64_t> symbols) {
  const std::uint64_t hash = hash_key(region, symbols);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.hash == hash && entry.plan->serves(region, symbols);
  });
  if (found == entries_.end()) return nullptr;
  std::rotate(found, found + 1, entries_.end());
  return entries_.back().plan.get();
}

Plan& PlanCache::add(const Region& region, std::span<const int64_t> symbols) {
  auto plan = std::make_unique<Plan>(region, symbols);
  if (entries_.size() == capacity) entries_.erase(entries_.begin());
  return *entries_.emplace_back(Entry{hash_key(region, symbols), std::move(plan)}).plan;
}

}  // namespace supple::runtime

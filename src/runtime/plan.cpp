#include "runtime/plan.hpp"

#include <fmt/args.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/error.hpp"

namespace supple::runtime {
namespace {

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

/// The last run has pushed all this out of the cache. Asked for together, it arrives together.
void prefetch_launches(const Region& region) {
  constexpr std::size_t typical_kernel_bytes = 512;
  prefetch(region.words.data(), std::span(region.words).size_bytes());
  prefetch(region.size_words.data(), std::span(region.size_words).size_bytes());
  for (const Launch& launch : region.launches) prefetch(launch.kernel.get(), typical_kernel_bytes);
}

}  // namespace

Plan::Plan(const Region& region, std::span<const int64_t> symbols, std::span<std::byte> block, Plan* model)
    : arena_(block.data(), block.size()) {
  const bool exact = region.sizes.run(symbols, registers);
  for (const Check& check : region.checks) {
    if (registers[check.condition] == 0) report(check, registers);
  }
  const int64_t tensor_bytes = workspace_bytes = registers[region.workspace_bytes];
  const auto too_large = [&](const Region::Claim& claim) { return registers[claim.bytes] > max_size; };
  require<RunError>(exact && tensor_bytes <= max_size && std::ranges::none_of(region.claims, too_large),
                    "the size of a tensor overflows");

  // Scratch memory starts where the tensors end.
  if (model != nullptr && model->registers[region.workspace_bytes] != tensor_bytes) model = nullptr;
  if (model == nullptr) prefetch_launches(region);
  kernels.reserve(region.launches.size());
  launches.reserve(region.launches.size());
  std::size_t lent = 0;
  for (WordCounts next; const Launch& launch : region.launches) {
    const WordCounts starts = std::exchange(next, launch.ends);
    const bool is_in_model =
        model != nullptr && lent < model->launches.size() && model->launches[lent] == &launch;
    lent += is_in_model ? 1 : 0;
    if (registers[launch.elements] == 0) continue;
    const auto is_same = [&](const auto& size) {
      return registers[size.second] == model->registers[size.second];
    };
    if (is_in_model && std::all_of(region.size_words.begin() + starts.sizes,
                                   region.size_words.begin() + next.sizes, is_same)) {
      kernels.push_back(model->kernels[lent - 1]);
      ++borrowed;
    } else {
      scratch_end_ = tensor_bytes;
      kernels.push_back(bind(region, launch, starts));
    }
    launches.push_back(&launch);
    work = std::min(work + launch_work + registers[launch.work], max_size);
  }
  if (borrowed == 0) return;
  lender = model;
  workspace_bytes = std::max(workspace_bytes, model->workspace_bytes);
}

BoundKernel Plan::bind(const Region& region, const Launch& launch, WordCounts starts) {
  const int64_t* source = &region.words[starts.words];
  auto* words = table<int64_t>(launch.ends.words - starts.words);
  std::copy_n(source, launch.ends.words - starts.words, words);
  for (int i = starts.sizes; i < launch.ends.sizes; ++i)
    words[region.size_words[i].first - starts.words] = registers[region.size_words[i].second];
  const auto shift = reinterpret_cast<std::intptr_t>(words) - reinterpret_cast<std::intptr_t>(source);
  for (int i = starts.pointers; i < launch.ends.pointers; ++i)
    words[region.pointer_words[i] - starts.words] += shift;
  return launch.kernel->bind(words, *this);
}

math::Address Plan::scratch(int64_t bytes) {
  require<RunError>(0 <= bytes && bytes <= max_size, "the size of a kernel's scratch memory overflows");
  const math::Address address{scratch_end_, workspace_base};
  scratch_end_ += (bytes + memory_alignment - 1) / memory_alignment * memory_alignment;
  workspace_bytes = std::max(workspace_bytes, scratch_end_);
  return address;
}

void* Plan::allocate(int64_t bytes) {
  constexpr std::size_t alignment = alignof(std::max_align_t);
  const std::size_t size =
      (static_cast<std::size_t>(std::max<int64_t>(bytes, 1)) + alignment - 1) / alignment * alignment;
  bytes_ += size;
  return arena_.allocate(size);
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

/// Page faults would be half the cost of planning. So one call takes those of a block, and once large plans
/// keep coming, a huge page serves dozens of them.
void PlanCache::reserve(std::size_t bytes) {
  constexpr std::size_t page = 4096;
  constexpr std::size_t huge_page = 2 << 20;
  constexpr std::size_t few_plans = 4;
  if (unused_.size() >= bytes) return;
  const bool is_large = bytes >= 4 * page;
  const bool is_huge = is_large && bytes <= huge_page && entries_.size() >= few_plans;
  const std::size_t size = is_huge ? huge_page : bytes;
  slabs_.emplace_back(nullptr, std::free);
  void* slab = nullptr;
  if (posix_memalign(&slab, is_huge ? huge_page : is_large ? page : alignof(std::max_align_t), size) != 0)
    throw std::bad_alloc();
  slabs_.back().reset(static_cast<std::byte*>(slab));
  if (is_large) madvise(slab, size, is_huge ? MADV_HUGEPAGE : MADV_POPULATE_WRITE);
  unused_ = {slabs_.back().get(), size};
}

Plan* PlanCache::likely_lender() const {
  if (entries_.empty()) return nullptr;
  Plan* last = entries_.back().plan.get();
  if (last->lender == nullptr) return last;
  return 2 * last->borrowed >= std::ssize(last->kernels) ? last->lender : nullptr;
}

void PlanCache::evict() {
  const auto oldest =
      std::ranges::find(entries_, 0, [](const Entry& entry) { return entry.plan->borrowers; });
  if (Plan* lender = oldest->plan->lender) --lender->borrowers;
  spare_ = oldest->block;
  entries_.erase(oldest);
}

Plan& PlanCache::add(const Region& region, std::span<const int64_t> symbols) {
  if (entries_.size() == capacity) evict();
  const auto with_room = [](std::size_t bytes) {
    return (bytes / typical_args_bytes + 2) * typical_args_bytes;
  };
  const bool is_fresh = spare_.empty();
  if (is_fresh) {
    reserve(with_room(entries_.empty() ? region.words.size() * sizeof(int64_t) +
                                             region.launches.size() * typical_args_bytes
                                       : entries_.back().plan->bytes()));
  }
  std::span<std::byte>& room = is_fresh ? unused_ : spare_;
  auto plan = std::make_unique<Plan>(region, symbols, room, likely_lender());
  const std::size_t taken = is_fresh ? std::min(with_room(plan->bytes()), room.size()) : room.size();
  const Entry& entry =
      entries_.emplace_back(Entry{hash_key(region, symbols), room.first(taken), std::move(plan)});
  room = room.subspan(taken);
  if (Plan* lender = entry.plan->lender) ++lender->borrowers;
  return *entry.plan;
}

}  // namespace supple::runtime

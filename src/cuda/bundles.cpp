#include "cuda/bundles.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "cuda/lanes.hpp"

namespace supple::cuda {
namespace {

constexpr int most_members = 16;
/// One block does the work of so many in less time than a launch takes.
constexpr unsigned most_folded_blocks = 2;

Kernel* member_of(const runtime::Launch& launch) {
  auto* kernel = dynamic_cast<Kernel*>(launch.kernel.get());
  return kernel != nullptr && kernel->body() != nullptr && !launch.touches_status ? kernel : nullptr;
}

Source source_for(std::span<const Function* const> bodies) {
  std::string definitions;
  std::string names;
  for (int index = 0; const Function* body : bodies) {
    definitions += fmt::format(R"(namespace body{0} {{
{1}
struct Body {{
  static void run(const void* arguments, const Run& run) {{ {2}(Untyped{{arguments}}, run); }}
}};
}}
)",
                               index, body->source.definitions, body->source.call);
    names += fmt::format("{}body{}::Body", index > 0 ? ", " : "", index);
    ++index;
  }
  return {"cuda/kernels/bundle.cuh", "bundle<" + names + ">", definitions};
}

/// For each launch, the first of those that it is tied to by what they touch.
std::vector<int> strands_of(std::span<const runtime::Launch> launches) {
  std::vector<int> strands(launches.size());
  std::iota(strands.begin(), strands.end(), 0);
  for (std::size_t later = 0; later < launches.size(); ++later) {
    for (std::size_t earlier = 0; earlier < later; ++earlier) {
      if (!conflict(launches[earlier].uses, launches[later].uses)) continue;
      const std::pair<int, int> tied = std::minmax(strands[earlier], strands[later]);
      std::ranges::replace(strands, tied.second, tied.first);
    }
  }
  return strands;
}

void form_bundle(std::span<const runtime::Launch> launches, int first, Device& device) {
  const std::vector<int> strands = strands_of(launches);
  std::vector<const Function*> bodies;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    Kernel& kernel = *member_of(launches[i]);
    const auto body = static_cast<int>(std::ranges::find(bodies, kernel.body()) - bodies.begin());
    if (body == std::ssize(bodies)) bodies.push_back(kernel.body());
    kernel.membership = {nullptr, first, body, strands[i]};
  }
  const SharedFunction function = device.function(source_for(bodies));
  for (const runtime::Launch& launch : launches) member_of(launch)->membership.bundle = function;
}

}  // namespace

void form_bundles(runtime::Region& region, Device& device) {
  if (!region.replayable) return;
  for (std::span rest(region.launches); !rest.empty();) {
    const std::span next = rest.first(std::min<std::size_t>(rest.size(), most_members));
    const std::span members(next.begin(), std::ranges::find(next, nullptr, member_of));
    if (members.size() > 1)
      form_bundle(members, static_cast<int>(rest.data() - region.launches.data()), device);
    rest = rest.subspan(std::max<std::size_t>(members.size(), 1));
  }
}

Bundle bundle_at(const runtime::Plan& plan, int first) {
  Bundle bundle;
  const Membership* lead = nullptr;
  bool has_chain = false;  // A block cannot wait for another, so each strand then gets just one.
  unsigned blocks = 1;
  for (const runtime::BoundKernel& kernel : std::span(plan.kernels).subspan(first)) {
    const Work* work = work_of(kernel);
    if (work == nullptr) break;
    const Membership& member = work->kernel->membership;
    if (lead == nullptr) lead = &member;
    if (!member.bundle || member.first != lead->first || work->steps.size != 1 ||
        work->steps[0].function != work->kernel->body()) {
      break;
    }
    const bool follows = std::ranges::contains(bundle.strands, member.strand);
    has_chain = has_chain || follows;
    blocks = std::max(blocks, work->steps[0].grid.x);
    if (has_chain && blocks > most_folded_blocks) break;
    if (!follows) bundle.strands.push_back(member.strand);
    bundle.grid = {has_chain ? 1 : blocks, static_cast<unsigned>(bundle.strands.size())};
    ++bundle.count;
  }
  return bundle;
}

}  // namespace supple::cuda

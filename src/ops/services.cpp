// The operators of the domain ai.supple that need nothing from the application.

#include <algorithm>

#include "base/error.hpp"
#include "ops/families.hpp"

namespace supple::ops {
namespace {

using namespace ir;

Expansion prefetch(Attributes& attributes) {
  constexpr int64_t default_max_size = 120 << 20;
  const int64_t offset = attributes.integer("offset", 0);
  const int64_t most = attributes.integer("max_size", 0);
  require<ModelError>(most >= 0, "max_size cannot be {}", most);
  return [=](const Call& call) {
    const Dim size = call[0].count() * size_of(call[0].type());
    const Dim inside = offset < 0 ? 0 : less(offset, size);
    // Not through `require`: even with a fixed shape, it is the run that fails.
    call.module.emit(Require{either(equal(size, 0), inside), "offset {} is outside [0, {})", {offset, size}},
                     {});
    const int64_t start = std::clamp<int64_t>(offset, 0, max_size);
    call.module.emit(Prefetch{start, max(min(size - start, most > 0 ? most : default_max_size), 0)},
                     {call[0]});
    return Values();
  };
}

Expansion case_operator(Attributes& attributes) {
  const auto bodies = attributes.get<std::vector<const Body*>>("branches");
  require<ModelError>(!bodies.empty(), "it has no branches");
  for (const Body* body : bodies) require_counts(*body, 0, attributes.output_count());
  return [=](const Call& call) {
    std::vector<std::function<Values()>> branches;
    for (const Body* body : bodies) branches.emplace_back([&call, body] { return call.expand(*body, {}); });
    return branch(call.module, call.module.read_scalar(call[0]), branches);
  };
}

Expansion get_float_status(Attributes& attributes) {
  return [op = GetStatus{attributes.flag("debug")}](const Call& call) {
    return Values{call.module.emit(op, {}, DataType::int32, {math::GetStatus::words})};
  };
}

Expansion clear_float_status(Attributes& attributes) {
  return [op = ClearStatus{attributes.flag("debug")}](const Call& call) {
    call.module.emit(op, {});
    return Values();
  };
}

}  // namespace

void add_services(Registry& ops) {
  ops.add("ai.supple::Prefetch", {.outputs = 0, .effect = Effect::ordered}, prefetch);
  ops.add("ai.supple::GetFloatStatus", {.inputs = 0, .effect = Effect::barrier}, get_float_status);
  ops.add("ai.supple::ClearFloatStatus", {.inputs = 0, .outputs = 0, .effect = Effect::barrier},
          clear_float_status);
  ops.add("ai.supple::Case", {.outputs = Signature::many}, case_operator);
}

}  // namespace supple::ops

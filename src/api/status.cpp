#include "api/status.hpp"

#include <algorithm>
#include <cmath>

#include "base/elements.hpp"
#include "base/error.hpp"

namespace supple::api {
namespace {

bool holds_nan(const void* data, DataType type, int64_t bytes) {
  for (int64_t i = 0; is_float(type) && i < bytes / size_of(type); ++i) {
    if (std::isnan(number_at(data, type, i))) return true;
  }
  return false;
}

}  // namespace

FloatStatus Status::describe(const Engine& engine, bool debug) const {
  const std::uint32_t bits = device.bits[debug ? 1 : 0];
  FloatStatus status{(bits & math::overflow) != 0, (bits & math::invalid) != 0,
                     (bits & math::divide_by_zero) != 0};
  if (debug && device.nan_came_first && holder_role != nullptr) {
    status.node = holder;
    status.label = fmt::format("{} {}", holder_role, quote(holder));
  } else if (debug && device.first != nullptr) {
    status.node = engine.node_name(device.first);
    status.label = device.first;
  }
  return status;
}

void Status::merge(const Status& before, const Status& after) {
  for (int i = 0; i < 2; ++i) {
    const std::uint32_t cleared = before.device.bits[i] & ~after.device.bits[i];
    device.bits[i] = (device.bits[i] & ~cleared) | (after.device.bits[i] & ~before.device.bits[i]);
  }
  // Another run may have named a node meanwhile, and that stands.
  if (device.first != before.device.first || device.nan_came_first != before.device.nan_came_first) return;
  device.first = after.device.first;
  device.nan_came_first = after.device.nan_came_first;
  holder_role = after.holder_role;
  holder = after.holder;
}

void Status::find_holder(const Engine& engine, const Request& request, std::span<runtime::Slot* const> inputs,
                         runtime::Stream& stream) {
  holder_role = "input";
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    runtime::Slot copy;
    copy.assign(*inputs[i], engine.device(), stream);
    const Tensor input = copy.to_host(engine.device(), stream);
    holder = engine.source().inputs[request.inputs[i]].name;
    if (holds_nan(input.data(), input.type(), input.size_in_bytes())) return;
  }
  holder_role = "weight";
  for (const auto& [id, constant] : engine.source().constants) {
    holder = constant.name;
    if (holds_nan(constant.weight->bytes().get(), constant.type, constant.weight->size_in_bytes())) return;
  }
  holder_role = nullptr;
  device.nan_came_first = false;
}

}  // namespace supple::api

#pragma once

// What the operators on sequences, optionals and maps share. See `ir::Items`.

#include "ir/form.hpp"
#include "ops/common.hpp"
#include "ops/host.hpp"

namespace supple::ops {

/// No longer list of items is followed at load.
inline constexpr int64_t max_listed_items = 256;

void require_container(ir::Value x, DataType type);

/// The same handles, as a new value of which `items` is known.
ir::Value with_items(ir::Value container, std::shared_ptr<const ir::Items> items);

/// A container of these values, which may be opaque.
ir::Value pack(ir::Module& module, DataType type, const ir::Values& items);

/// The item at `position`, an integer with no axes that counts from the end if it is negative.
ir::Value item_at(ir::Value container, ir::Value position);

/// The container's items, if they are known.
const ir::Values* list_of(ir::Value container);

/// The result of a host function, which has this form or, with none, may be anything.
ir::Value make_on_host(const char* name, const ir::Values& inputs, const std::optional<ir::Form>& form,
                       std::function<void(supple::Call)> run);

void add_sequences(Registry& ops);
void add_maps(Registry& ops);

}  // namespace supple::ops

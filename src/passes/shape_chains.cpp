#include "passes/passes.hpp"
#include "passes/queries.hpp"

namespace supple::passes {

using namespace ir;

Value resolve_shape_chain(Value value, const Uses&) {
  if (value.depends() != Depends::sizes || value.as<Literal>() != nullptr) return {};
  const bool is_resolved =
      formula_of(value) == math::Formula::Cast && value.input(0).as<Literal>() != nullptr;
  auto elements = is_resolved ? std::nullopt : value.module().contents(value);
  if (!elements) return {};
  return cast(literal(value.module(), *std::move(elements), value.shape()), value.type());
}

}  // namespace supple::passes

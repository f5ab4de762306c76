#pragma once

#include <string>
#include <utility>

#include <inlay/detail/infer/graph_builder.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

/// Gives a value the name that its file has for it. An operator that does nothing leaves a value with a
/// second name. That goes to a view, which nothing reads and the first rewrite drops, unless the name is
/// tapped.
inline void name_tensor(GraphBuilder& builder, ValueId value, std::string name) {
  const Value& known = builder[value];
  if (!known.name.empty()) {
    if (known.is_constant() || known.name == name) return;
    value = builder.add(op::Reinterpret{}, {value}, {known.type, known.quantization});
  }
  builder.name_value(value, std::move(name));
}

}  // namespace inlay::detail

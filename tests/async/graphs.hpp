#pragma once

#include <memory>
#include <vector>

#include <inlay/detail/infer/graph_builder.hpp>
#include <inlay/inlay.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/elementwise.hpp>

namespace inlay::test {

/// y = 1 - 2 * (the sum of every x so far), in the three steps "add", "scale" and "shift".
inline Graph summing_graph() {
  GraphBuilder g;
  const ValueId x = g.input("x", DataType::f32, {});
  const ValueId total = g.variable("total", g.scalar(DataType::f32, 0));
  g.name_nodes("add");
  const ValueId sum = g.add(op::Binary{}, {total, x});
  g.assign(total, sum);
  g.name_nodes("scale");
  const ValueId scaled = g.add(op::Binary{BinaryFunction::mul}, {sum, g.scalar(DataType::f32, -2)});
  g.name_value(scaled, "scaled");
  g.name_nodes("shift");
  g.output("y", g.add(op::Binary{}, {scaled, g.scalar(DataType::f32, 1)}));
  return std::move(g).finish().value();
}

/// y = x + trips, one at a time in the node "count" of the loop "repeat".
inline Graph looping_graph() {
  GraphBuilder body;
  body.input("trip", DataType::i64, {});
  body.output("proceed", body.input("condition", DataType::boolean, {}));
  body.name_nodes("count");
  body.output("next",
              body.add(op::Binary{}, {body.input("last", DataType::f32, {}), body.scalar(DataType::f32, 1)}));

  GraphBuilder g;
  const ValueId trips = g.input("trips", DataType::i64, {});
  const ValueId x = g.input("x", DataType::f32, {});
  g.name_nodes("repeat");
  const op::Loop loop{std::make_shared<const Graph>(std::move(body).finish().value()), 1};
  g.output("y", g.add(loop, {trips, no_value, x}));
  return std::move(g).finish().value();
}

/// More trips than any test will see the end of.
inline constexpr std::int64_t endless = std::int64_t{1} << 60;

template <class T>
AnyView scalar_view(const T& value) {
  return {data_type_of<T>, {}, &value};
}

inline float first_float(const AnyView& tensor) { return *static_cast<const float*>(tensor.data); }

}  // namespace inlay::test

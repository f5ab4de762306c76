#pragma once

#include "src/backends/cpu/general/steps.hpp"

namespace inlay::detail::cpu {

Status supports_integer_softmax(const Graph& graph, const Node& node, const Machine& machine);
Planned plan_integer_softmax(const NodePlanning& planning);

}  // namespace inlay::detail::cpu

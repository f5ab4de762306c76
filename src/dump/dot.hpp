#pragma once

#include <string>
#include <vector>

#include <inlay/detail/api/model_info.hpp>

namespace inlay::detail {

/// A Graphviz graph with a box for each step, coloured by its back end.
std::string to_dot(const std::vector<NodeInfo>& nodes);

}  // namespace inlay::detail

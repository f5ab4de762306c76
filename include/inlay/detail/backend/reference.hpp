#pragma once

#include <memory>
#include <string_view>

#include <inlay/backend/backend.hpp>

namespace inlay::detail {

inline constexpr std::string_view reference_id = "reference";

/// Runs every operator by its plain kernel, one node per step.
std::shared_ptr<Backend> make_reference_backend();

/// Runs one node on host memory by its operator's plain kernel; a `strided` one as a copy.
std::unique_ptr<Kernel> make_plain_kernel(const Node& node);

}  // namespace inlay::detail

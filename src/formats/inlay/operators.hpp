#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <inlay/detail/graph/op.hpp>

namespace inlay::detail::store {

/// Every operator that a file can hold, with its default attributes.
const std::vector<Op>& storable_operators();
/// Null if there is none with that `traits.name`.
const Op* find_operator(std::string_view name);

/// The highest value of an attribute that is an enumeration; nothing for any other attribute.
std::optional<std::int64_t> last_enumerator(std::string_view op, std::string_view field);

}  // namespace inlay::detail::store

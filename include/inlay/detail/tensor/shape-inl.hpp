#pragma once

#include <inlay/detail/support/config.hpp>
#include <inlay/detail/tensor/shape.hpp>

namespace inlay {

INLAY_INLINE std::string to_string(const Shape& shape) {
  if (!shape.has_rank()) return "[any rank]";
  std::string text = "[";
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis > 0) text += ", ";
    text += is_number(shape[axis]) ? std::to_string(shape[axis]) : "?";
  }
  return text + (shape.too_long() ? ", ...]" : "]");
}

INLAY_INLINE std::optional<std::size_t> byte_size(DataType type, const Shape& shape) {
  if (!shape.is_static() || shape.too_long()) return std::nullopt;
  constexpr std::uint64_t limit = sizeof(std::size_t) >= 8 ? std::uint64_t{1} << 56 : std::uint64_t{1} << 31;
  std::uint64_t bytes = size_of(type);
  bool empty = false;
  for (const std::int64_t dim : shape) {
    if (dim == 0) {
      empty = true;
    } else if (static_cast<std::uint64_t>(dim) > limit / bytes) {
      return std::nullopt;
    } else {
      bytes *= static_cast<std::uint64_t>(dim);
    }
  }
  return empty ? 0 : static_cast<std::size_t>(bytes);
}

}  // namespace inlay

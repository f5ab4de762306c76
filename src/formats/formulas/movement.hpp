#pragma once

#include "src/formats/formulas/term.hpp"

// Formulas that repeat, cut or rearrange a tensor.

namespace inlay::detail::importing {

/// `repeats` is an int64 list of known length, with a count for each axis of x.
Term tile(const Term& x, const Term& repeats);

/// Cuts x along an axis into consecutive parts. Each size is an int64 list of one.
Terms split(const Term& x, std::int64_t axis, const Terms& sizes);

/// Where an image has its channels, and how the cells of a block lie among them.
enum class BlockLayout : std::uint8_t {
  nhwc,      ///< Row, column, channel.
  nchw_dcr,  ///< Row, column, channel.
  nchw_crd,  ///< Channel, row, column.
};

// Between channels and blocks of `block` by `block` pixels. x has four dimensions.
Term depth_to_space(const Term& x, std::int64_t block, BlockLayout layout);
Term space_to_depth(const Term& x, std::int64_t block, BlockLayout layout);

}  // namespace inlay::detail::importing

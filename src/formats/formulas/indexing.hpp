#pragma once

#include "src/formats/formulas/term.hpp"

// Formulas that compare or compute the positions of elements.

namespace inlay::detail::importing {

/// The index of each element of x along one axis, shaped to broadcast against x.
Term positions(const Term& x, std::int64_t axis);

/// A square boolean matrix that is true on its diagonal.
Term identity_mask(const Term& size);

/// `on` where the position along an axis of `depth` cells equals the index, and `off` elsewhere. `indices`
/// are int64, and already have that axis, with size 1.
Term one_hot(const Term& indices, std::int64_t axis, const Term& depth, const Term& on, const Term& off);

/// Reverses the first elements along `time_axis`. `lengths` lists how many, for each index of `batch_axis`.
Term reverse_sequence(const Term& x, const Term& lengths, std::int64_t time_axis, std::int64_t batch_axis);

}  // namespace inlay::detail::importing

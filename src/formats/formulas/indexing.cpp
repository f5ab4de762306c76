#include "src/formats/formulas/indexing.hpp"

#include <inlay/ops/movement.hpp>

namespace inlay::detail::importing {

Term positions(const Term& x, std::int64_t axis) { return along_axis(range(dim(x, axis)), x, axis); }

Term identity_mask(const Term& size) {
  const Term columns = range(size);
  return equal(unsqueeze(columns, {1}), columns);
}

Term one_hot(const Term& indices, std::int64_t axis, const Term& depth, const Term& on, const Term& off) {
  return where(equal(indices, along_axis(range(depth), indices, axis)), on, off);
}

Term reverse_sequence(const Term& x, const Term& lengths, std::int64_t time_axis, std::int64_t batch_axis) {
  const Term ends = along_axis(lengths, x, batch_axis);
  const Term steps = positions(x, time_axis);
  const Term sources = where(less(steps, ends), ends - 1 - steps, steps);
  return emit(op::GatherElements{time_axis}, {x, expand(sources, {dims(x)})});
}

}  // namespace inlay::detail::importing

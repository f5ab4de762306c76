#include "src/formats/formulas/movement.hpp"

namespace inlay::detail::importing {

Term tile(const Term& x, const Term& repeats) {
  // Each repeated axis gets a new one before it to broadcast along, unless it has size 1 itself.
  Integers new_axes;
  std::vector<Operand> broadcast;
  std::vector<Operand> result;
  for (int axis = 0; axis < repeats.size(0); ++axis) {
    const Term times = entry(repeats, axis);
    const bool once = times.known() == 1;
    const bool single = x.size(axis) == 1;
    if (!once && !single) new_axes.push_back(std::ssize(broadcast));
    if (!once) broadcast.emplace_back(times);
    if (once || !single) broadcast.emplace_back(1);
    result.emplace_back(once ? dim(x, axis) : dim(x, axis) * times);
  }
  const Term spread = expand(unsqueeze(x, new_axes), broadcast);
  return new_axes.empty() ? spread : reshape(spread, result);
}

Terms split(const Term& x, std::int64_t axis, const Terms& sizes) {
  Terms parts;
  Term start = x.list({0});
  for (const Term& size : sizes) {
    require(size.known().value_or(0) >= 0, "the size of a part is negative");
    const Term end = start + size;
    parts.push_back(slice(x, axis, start, end));
    start = end;
  }
  if (const auto total = start.known(); total && is_number(x.size(axis)))
    require(*total == x.size(axis), "the parts add up to ", *total, " along axis ", axis, " of ", x.shape());
  return parts;
}

// With channels last, a row of a block is one run of elements, so five axes do where the others need six.

Term depth_to_space(const Term& x, std::int64_t block, BlockLayout layout) {
  if (layout == BlockLayout::nhwc) {
    const Term run = dim(x, 3) / block;
    const Term blocks = transpose(reshape(x, {dims(x, 0, 3), block, run}), {0, 1, 3, 2, 4});
    return reshape(blocks, {dim(x, 0), dim(x, 1) * block, dim(x, 2) * block, run / block});
  }
  const Term batch = dim(x, 0);
  const Term channels = dim(x, 1) / block / block;
  const Term blocks =
      layout == BlockLayout::nchw_dcr
          ? transpose(reshape(x, {batch, block, block, channels, dims(x, 2)}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {batch, channels, block, block, dims(x, 2)}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {batch, channels, dim(x, 2) * block, dim(x, 3) * block});
}

Term space_to_depth(const Term& x, std::int64_t block, BlockLayout layout) {
  const int row_axis = layout == BlockLayout::nhwc ? 1 : 2;
  const Term rows = dim(x, row_axis) / block;
  const Term columns = dim(x, row_axis + 1) / block;
  if (layout == BlockLayout::nhwc) {
    const Term run = dim(x, 3) * block;
    const Term blocks = transpose(reshape(x, {dim(x, 0), rows, block, columns, run}), {0, 1, 3, 2, 4});
    return reshape(blocks, {dim(x, 0), rows, columns, run * block});
  }
  const Integers order =
      layout == BlockLayout::nchw_dcr ? Integers{0, 3, 5, 1, 2, 4} : Integers{0, 1, 3, 5, 2, 4};
  const Term blocks = transpose(reshape(x, {dims(x, 0, 2), rows, block, columns, block}), order);
  return reshape(blocks, {dim(x, 0), dim(x, 1) * block * block, rows, columns});
}

}  // namespace inlay::detail::importing

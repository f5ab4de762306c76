#include "src/backends/opencl/exec/walk.hpp"

#include <algorithm>
#include <bit>

namespace inlay::detail::opencl {

PerAxis per_axis(const Shape& values) {
  PerAxis result{};
  for (int axis = 0; axis < values.rank(); ++axis) result[axis] = static_cast<cl_int>(values[axis]);
  return result;
}

Walk Walk::merged(const Shape& shape, const std::vector<Shape>& strides) {
  Walk walk{.strides = std::vector<Shape>(strides.size())};
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    const int last = walk.sizes.rank() - 1;
    bool joins = last >= 0;
    for (std::size_t i = 0; joins && i < strides.size(); ++i) {
      joins = strides[i][axis] == walk.strides[i][last] * walk.sizes[last];
    }
    if (joins) {
      walk.sizes[last] *= shape[axis];
      continue;
    }
    walk.sizes.push_back(shape[axis]);
    for (std::size_t i = 0; i < strides.size(); ++i) walk.strides[i].push_back(strides[i][axis]);
  }
  if (walk.sizes.rank() == 0) return {{1}, std::vector<Shape>(strides.size(), Shape{0})};
  return walk;
}

Walk::Argument Walk::argument(int run) const {
  Shape counts = sizes;
  counts[0] = divide_up(sizes[0], run);
  Argument result{.rank = sizes.rank(),
                  .run = run,
                  .inner = static_cast<cl_int>(sizes[0]),
                  .items = static_cast<cl_int>(counts.count())};
  result.sizes.fill(divisor(1));
  std::transform(counts.begin(), counts.end(), result.sizes.begin(), divisor);
  return result;
}

Shape broadcast_strides(const Shape& operand, const Shape& strides, int rank) {
  Shape result = Shape::filled(rank - operand.rank(), 0);
  for (int axis = 0; axis < operand.rank(); ++axis) result.push_back(operand[axis] == 1 ? 0 : strides[axis]);
  return result;
}

bool is_cheap_to_walk(std::size_t /*input*/, const Layout& layout) {
  // Below this, a launch costs more than any order of reading.
  constexpr std::int64_t few_elements = 1 << 17;
  constexpr std::int64_t near = 4;
  if (layout.shape.count() <= few_elements) return true;
  const std::int64_t inner_stride = Walk::merged(layout.shape, {layout.strides}).strides[0][0];
  return inner_stride >= -near && inner_stride <= near;
}

Rows::Rows(const Shape& shape, int first_axis, int last_axis)
    : inner(divisor(shape.count(last_axis + 1, shape.rank()))),
      count(static_cast<cl_int>(shape.count(0, first_axis) * inner.s[0])),
      length(static_cast<cl_int>(shape.count(first_axis, last_axis + 1))) {}

Teams::Teams(const DeviceProfile& device, std::int64_t group_size, std::int64_t rows, std::int64_t length,
             bool contiguous) {
  // Sixteen neighbours, along a row or across rows, fill a memory transaction.
  constexpr std::int64_t neighbours = 16;
  const std::int64_t most = contiguous ? group_size : std::max<std::int64_t>(group_size / neighbours, 1);
  const std::int64_t fewest = contiguous ? 2 * neighbours : 1;
  members = std::min(most, static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length))));
  while (members > fewest && rows * members > resident_items(device)) members /= 2;

  const std::int64_t teams_per_group = group_size / members;
  const auto log2 = [](std::int64_t power) { return std::countr_zero(static_cast<std::uint64_t>(power)); };
  shape = {{log2(members), contiguous ? 0 : log2(teams_per_group)}};
  items = divide_up(rows, teams_per_group) * group_size;
}

}  // namespace inlay::detail::opencl

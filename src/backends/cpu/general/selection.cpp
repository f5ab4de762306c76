#include "src/backends/cpu/general/selection.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/selection.hpp>

#include "kernels/cpu/common/float_mode.hpp"
#include "kernels/cpu/selection/selection.hpp"

namespace inlay::detail::cpu {
namespace {

using Scratch = FunctionRef<Result<void*>(size_t)>;

Status nonzero(const Op& /*op*/, OpInputs inputs, const OpOutputs& outputs, Scratch scratch) {
  const TensorInfo& x = inputs[0];
  const size_t count = to_size(x.shape.count());
  INLAY_ASSIGN(void* const memory, scratch(count * sizeof(size_t)));
  auto* const positions = static_cast<size_t*>(memory);
  const size_t found = find_nonzero(x.data.get(), count, size_of(x.type), is_float(x.type), positions);
  INLAY_ASSIGN(void* const result, outputs.allocate(0, {x.shape.rank(), static_cast<std::int64_t>(found)}));
  write_coordinates({positions, found}, {x.shape.begin(), x.shape.end()}, static_cast<std::int64_t*>(result));
  return {};
}

// The float that the same floats exceed.
float rounded_down(double threshold) {
  constexpr float largest = std::numeric_limits<float>::max();
  if (threshold > largest && std::isfinite(threshold)) return largest;
  const auto nearest = static_cast<float>(threshold);
  return nearest > threshold ? std::nextafter(nearest, -std::numeric_limits<float>::infinity()) : nearest;
}

Status suppress(const Op& op, OpInputs inputs, const OpOutputs& outputs, Scratch scratch) {
  const FloatMode mode(Subnormals::kept);
  const Shape& shape = inputs[1].shape;
  if (shape[2] > std::numeric_limits<std::uint32_t>::max())
    return fail(ErrorCode::limit_exceeded, "there are too many boxes: ", shape[2]);
  const double most = inputs.has(2) ? inputs[2].real() : 0;
  const Suppression suppression{
      .boxes = to_size(shape[2]),
      .most = to_size(std::clamp(most, 0.0, static_cast<double>(shape[2]))),
      .most_overlap = inputs.has(3) ? rounded_down(inputs[3].real()) : 0,
      .least_score = inputs.has(4) ? rounded_down(inputs[4].real()) : -std::numeric_limits<float>::infinity(),
      .centered = op.as<op::NonMaxSuppression>()->center_boxes};
  const size_t classes = to_size(shape[1]);
  const size_t rows = suppression.most == 0 ? 0 : to_size(shape[0]) * classes;
  INLAY_ASSIGN(void* const memory,
               scratch(suppression.scratch_bytes() + rows * (1 + suppression.most) * sizeof(std::uint32_t)));
  auto* const counts =
      static_cast<std::uint32_t*>(memory) + suppression.scratch_bytes() / sizeof(std::uint32_t);
  std::uint32_t* kept = counts + rows;
  std::int64_t total = 0;
  for (size_t row = 0; row < rows; ++row) {
    counts[row] = static_cast<std::uint32_t>(
        suppression.run(inputs[0].as<float>() + row / classes * suppression.boxes * 4,
                        inputs[1].as<float>() + row * suppression.boxes, memory, kept + total));
    total += counts[row];
  }
  INLAY_ASSIGN(void* const result, outputs.allocate(0, {total, 3}));
  auto* entry = static_cast<std::int64_t*>(result);
  for (std::int64_t row = 0; to_size(row) < rows; ++row) {
    for (std::uint32_t i = 0; i < counts[row]; ++i) {
      *entry++ = row / shape[1];
      *entry++ = row % shape[1];
      *entry++ = *kept++;
    }
  }
  return {};
}

// What `order_keys` gives, without allocating.
void write_keys(const AnyView& x, std::int64_t* keys) {
  using Limits = std::numeric_limits<std::int64_t>;
  const std::int64_t count = x.shape.count();
  if (!is_float(x.type)) {
    load_run(x, 0, 1, count, keys);
    for (std::int64_t i = 0; x.type == DataType::u64 && i < count; ++i) keys[i] ^= Limits::min();
    return;
  }
  constexpr auto infinity = std::bit_cast<std::int64_t>(std::numeric_limits<double>::infinity());
  std::array<double, run_length> run{};
  for (std::int64_t first = 0; first < count; first += run_length) {
    const std::int64_t length = std::min(run_length, count - first);
    load_run(x, first, 1, length, run.data());
    for (std::int64_t i = 0; i < length; ++i) {
      const auto bits = std::bit_cast<std::int64_t>(run[i]);
      const std::int64_t magnitude = bits & Limits::max();
      const std::int64_t signed_magnitude = bits < 0 ? -magnitude : magnitude;
      keys[first + i] = magnitude > infinity ? Limits::max() : signed_magnitude;
    }
  }
}

Status unique(const Op& op, OpInputs inputs, const OpOutputs& outputs, Scratch scratch) {
  const FloatMode mode(Subnormals::kept);
  const op::Unique& attributes = *op.as<op::Unique>();
  const AnyView x = inputs[0].view();
  const int axis = axis_from_front(attributes.axis, x.shape.rank());
  const AxisSplit split(x.shape, axis);
  const size_t count = to_size(x.shape.count());
  Slices slices{nullptr, count == 0 ? 0 : to_size(split.outer), to_size(split.size), to_size(split.inner)};
  // An empty tensor may have a very long axis.
  if (split.size > oversized / 64) return fail(ErrorCode::limit_exceeded, "the axis is too long: ", x.shape);
  INLAY_ASSIGN(void* const memory,
               scratch((count + 3 * slices.size + slices.scratch_integers()) * sizeof(std::int64_t)));
  auto* const keys = static_cast<std::int64_t*>(memory);
  std::int64_t* const firsts = keys + count;
  std::int64_t* const places = firsts + slices.size;
  std::int64_t* const counts = places + slices.size;
  write_keys(x, keys);
  slices.keys = keys;
  const size_t found = slices.find_distinct(attributes.sorted, counts + slices.size, firsts, counts, places);

  Shape shape = x.shape;
  shape[axis] = static_cast<std::int64_t>(found);
  INLAY_ASSIGN(void* const distinct, outputs.allocate(0, shape));
  if (count != 0) take_slices(x, axis, {firsts, found}, nullptr, distinct);
  const std::span<const std::int64_t> lists[] = {{firsts, found}, {places, slices.size}, {counts, found}};
  for (int index = 1; index < outputs.size(); ++index) {
    const std::span<const std::int64_t> list = lists[index - 1];
    INLAY_ASSIGN(void* const result, outputs.allocate(index, {std::ssize(list)}));
    std::copy(list.begin(), list.end(), static_cast<std::int64_t*>(result));
  }
  return {};
}

}  // namespace

DynamicKernel selection_kernel(const Graph& graph, const Node& node) {
  const auto is_quantized = [&](ValueId id) { return id != no_value && graph[id].is_quantized(); };
  if (std::ranges::any_of(node.inputs, is_quantized) || is_quantized(node.outputs[0])) return nullptr;
  if (node.op.is<op::NonZero>()) return nonzero;
  if (node.op.is<op::Unique>()) return unique;
  const auto is_f32 = [&](size_t input) { return graph[node.inputs[input]].type == DataType::f32; };
  return node.op.is<op::NonMaxSuppression>() && is_f32(0) && is_f32(1) ? suppress : nullptr;
}

}  // namespace inlay::detail::cpu

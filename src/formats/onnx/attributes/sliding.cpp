#include "src/formats/onnx/attributes/sliding.hpp"

namespace inlay::detail::onnx {
namespace {

constexpr std::int64_t most_axes = max_rank - 2;

Integers per_axis(const Call& call, std::string_view attribute, std::int64_t count, std::int64_t least) {
  Integers values = call.integers(attribute);
  if (values.empty()) values.assign(count, least);
  require(std::ssize(values) == count, "attribute '", attribute, "' has ", values.size(), " entries, not ",
          count);
  for (const std::int64_t value : values) {
    require(value >= least && value <= std::numeric_limits<std::int32_t>::max(), "attribute '", attribute,
            "' cannot hold ", value);
  }
  return values;
}

}  // namespace

Sliding::Sliding(const Call& call, std::int64_t spatial_axes) : axes(static_cast<int>(spatial_axes)) {
  require(spatial_axes >= 1 && spatial_axes <= most_axes, "a window cannot have ", spatial_axes, " axes");
  window.strides = per_axis(call, "strides", axes, 1);
  window.dilations = per_axis(call, "dilations", axes, 1);
  constexpr Padding modes[] = {Padding::given, Padding::given, Padding::same_upper, Padding::same_lower};
  const int mode = call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  window.padding = modes[mode];
  const Integers pads = mode == 0 ? per_axis(call, "pads", 2 * spatial_axes, 0) : Integers(2 * spatial_axes);
  window.pads_before.assign(pads.begin(), pads.begin() + axes);
  window.pads_after.assign(pads.begin() + axes, pads.end());
}

Sliding Sliding::of_filter(const Call& call, const Term& x, const Term& filter) {
  const Integers kernel = call.integers("kernel_shape");
  if (kernel.empty()) return {call, (filter.has_rank() ? filter : x).rank() - 2};
  Sliding sliding(call, std::ssize(kernel));
  filter.expect_rank(sliding.rank(), "the filter");
  for (int axis = 0; axis < sliding.axes; ++axis) {
    const std::int64_t size = filter.size(axis + 2);
    require(!is_number(size) || size == kernel[axis], "kernel_shape does not match the filter ",
            filter.shape());
  }
  return sliding;
}

Sliding Sliding::of_kernel(const Call& call) {
  require(call.has("kernel_shape"), "attribute 'kernel_shape' is missing");
  return {call, std::ssize(call.integers("kernel_shape"))};
}

Term Sliding::to_channels_last(const Term& x) const {
  x.expect_rank(rank(), "the input");
  return move_axis(x, rank(), 1, rank() - 1);
}

Term Sliding::to_channels_first(const Term& x) const { return move_axis(x, rank(), rank() - 1, 1); }

op::Conv Sliding::conv(const Call& call) const {
  return {.window = window, .groups = call.positive("group", 1), .layout = op::FilterLayout::oihw};
}

op::Pool Sliding::pool(const Call& call, op::PoolFunction function) const {
  // With automatic padding, the specification's formulas give one size in both rounding modes.
  const std::string_view automatic = call.text("auto_pad", "");
  return {.function = function,
          .kernel = per_axis(call, "kernel_shape", axes, 1),
          .window = window,
          .ceil_mode = call.flag("ceil_mode") && (automatic.empty() || automatic == "NOTSET"),
          .count_padding = call.flag("count_include_pad")};
}

std::pair<Term, Term> Sliding::padding(int axis, const Term& input, const Term& kernel) const {
  if (window.padding == Padding::given) {
    return {input.list({window.pads_before[axis]}), input.list({window.pads_after[axis]})};
  }
  const std::int64_t stride = window.strides[axis];
  const Term last_start = (input - 1) / stride * stride;
  const Term total = maximum(last_start + (kernel - 1) * window.dilations[axis] + 1 - input, 0);
  const Term before = (total + (window.padding == Padding::same_lower ? 1 : 0)) / 2;
  return {before, total - before};
}

Term Sliding::taps(int axis, const Term& padded, const Term& kernel) const {
  const std::int64_t stride = window.strides[axis];
  const std::int64_t dilation = window.dilations[axis];
  const Term outputs = (padded - (kernel - 1) * dilation - 1 + stride) / stride;
  return unsqueeze(range(outputs) * stride, {1}) + range(kernel) * dilation;
}

}  // namespace inlay::detail::onnx

#include "src/backends/cpu/float/conv_problem.hpp"

#include <algorithm>

namespace inlay::detail::cpu {
namespace {

bool is_unit(const WindowAxis& axis) {
  return axis.input == 1 && axis.output == 1 && axis.kernel == 1 && axis.before == 0;
}

// Networks halve their images as they double their channels.
size_t typical_side(size_t channels) {
  return std::clamp<size_t>(7168 / std::max<size_t>(channels, 1), 14, 112);
}

}  // namespace

ConvProblem::ConvProblem(const Node& node, const Shape& x, const Shape& filter)
    : conv_(node.op.as<op::Conv>()),
      transposed_(node.op.as<op::ConvTranspose>()),
      filter_(filter),
      view_(op::FilterView::of(filter, conv_ != nullptr ? conv_->layout : op::FilterLayout::ohwi)) {
  const Shape ranked = x.has_rank() ? x : Shape::filled(filter.rank(), unknown_dim);
  on_its_side_ = is_unit(axes_of(ranked)[width_axis]);
  const Axes axes = axes_of(ranked);
  shape_.groups = to_size(conv_ != nullptr ? conv_->groups : transposed_->groups);
  shape_.group_inputs = to_size(view_.group_inputs);
  shape_.group_outputs = to_size(view_.outputs) / shape_.groups;
  for (size_t axis = 0; axis < spatial_axes; ++axis) {
    const auto taps = to_size(axes[axis].kernel);
    shape_.axes[axis] = {taps, to_size(axes[axis].stride), taps == 1 ? 1 : to_size(axes[axis].dilation)};
    shape_.transposed |= transposed_ != nullptr && axes[axis].stride != 1;
  }
  reversed_ = transposed_ != nullptr && !shape_.transposed;

  for (size_t axis = 0; axis < spatial_axes; ++axis) {
    const size_t side =
        is_number(axes[axis].output) ? to_size(axes[axis].output) : typical_side(shape_.inputs());
    typical_.axes[axis] = {side, side, 0};
  }
  // One unknown axis is a sequence.
  if (filter.rank() == 3 && !is_number(axes[width_axis].output)) typical_.axes[width_axis] = {256, 256, 0};
  if (is_number(ranked[0])) typical_.batch = to_size(ranked[0]);
}

bool ConvProblem::is_depthwise() const {
  // One input channel that fans out is better as a product.
  return shape_.group_inputs == 1 && shape_.groups > 1 && !shape_.transposed && !has_depth();
}

bool ConvProblem::is_pointwise() const {
  const Window& window = conv_ != nullptr ? conv_->window : transposed_->window;
  const auto all = [](const std::vector<std::int64_t>& list, std::int64_t value) {
    return std::count(list.begin(), list.end(), value) == std::ssize(list);
  };
  return conv_ != nullptr && shape_.groups == 1 && shape_.taps() == 1 && all(window.strides, 1) &&
         all(window.pads_before, 0) && all(window.pads_after, 0);
}

std::string ConvProblem::weights_layout() const {
  return text(", from strides ", view_.output_stride, ' ', view_.tap_stride, ' ', view_.input_stride,
              reversed_ ? " reversed" : "");
}

ConvProblem::Axes ConvProblem::axes_of(const Shape& x) const {
  const WindowGeometry geometry =
      conv_ != nullptr ? conv_->geometry(x, filter_) : transposed_->geometry(x, filter_);
  if (on_its_side_) return {WindowAxis{}, geometry.depth, geometry.height};
  return {geometry.depth, geometry.height, geometry.width};
}

Result<ConvSizes> ConvProblem::sizes(const Shape& x) const {
  const Axes axes = axes_of(x);
  ConvSizes sizes{.batch = to_size(x[0])};
  auto padded_floats = static_cast<double>(sizes.batch * std::max(shape_.inputs(), shape_.outputs()));
  for (size_t axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& window = axes[axis];
    const FilterAxis& filter = shape_.axes[axis];
    const ptrdiff_t before = reversed_ ? to_signed(filter.span()) - 1 - window.before : window.before;
    sizes.axes[axis] = {to_size(window.input), to_size(window.output), before};
    padded_floats *= static_cast<double>(window.input + std::abs(before) + to_signed(filter.span())) +
                     static_cast<double>(window.output) * static_cast<double>(filter.stride);
  }
  if (padded_floats > 0x1p52) return fail(ErrorCode::limit_exceeded, "the padded image is too large");
  return sizes;
}

}  // namespace inlay::detail::cpu

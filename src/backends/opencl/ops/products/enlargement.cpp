#include "src/backends/opencl/ops/products/enlargement.hpp"

#include <algorithm>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/ops/image.hpp>

namespace inlay::detail::opencl {
namespace {

/// Whether the node repeats each pixel of an image `factor` times both ways, whatever the image's size.
bool repeats_pixels(const Graph& graph, const Node& node, std::int64_t factor) {
  const auto* resize = node.op.as<op::Resize>();
  if (resize == nullptr || resize->interpolation != op::Interpolation::nearest) return false;
  TensorInfo x = graph[node.inputs[0]];
  if (x.shape.rank() != 4 || !is_plain_float(x) || graph[node.outputs[0]].type != x.type) return false;
  // Constant scales treat every size alike, if they map the edges of pixels to each other.
  const bool has_scales_alone =
      node.input(2) == no_value && (resize->coordinates == op::Coordinates::asymmetric ||
                                    resize->coordinates == op::Coordinates::half_pixel);
  if (!x.shape.is_static() && !has_scales_alone) return false;
  for (std::int64_t& size : x.shape) size = is_number(size) ? size : 7;
  std::vector<const TensorInfo*> inputs{&x};
  for (const ValueId input : std::span(node.inputs).subspan(1)) {
    if (input != no_value && !graph[input].is_constant()) return false;
    inputs.push_back(input == no_value ? nullptr : &graph[input]);
  }
  // A scale that is only near a whole number gives that many pixels for a small image too.
  for (std::int64_t i = 0; has_scales_alone && i < inputs[1]->shape.count(); ++i) {
    if (inputs[1]->type != DataType::f32) return false;
    const float scale = inputs[1]->as<float>()[i];
    if (scale != 1 && scale != static_cast<float>(factor)) return false;
  }
  TensorInfo y;
  if (x.shape.count() == 0 || !infer_outputs(node.op, inputs, {&y, 1}) ||
      y.shape != Shape{x.shape[0], factor * x.shape[1], factor * x.shape[2], x.shape[3]})
    return false;
  return std::ranges::all_of(resize->samples({inputs}, y.shape), [&](const op::AxisSamples& samples) {
    for (std::int64_t i = 0; i < std::ssize(samples.indices); ++i) {
      if (samples.indices[i] != i / factor) return false;
    }
    return (samples.axis == 1 || samples.axis == 2) && samples.taps == 1 &&
           std::ranges::count(samples.outside, 0) == std::ssize(samples.outside);
  });
}

}  // namespace

Result<Packing> Enlargement::packing(const Convolution& conv, Form form) const {
  Convolution wide(transposed, filter);
  wide.filter.output_stride = conv.filter.output_stride;
  wide.filter.tap_stride = conv.filter.tap_stride;
  wide.filter.input_stride = conv.filter.input_stride;
  INLAY_ASSIGN(Packing packing, packing_of(wide, form));
  packing.repeats = pair(factor, factor);
  return packing;
}

std::optional<Enlargement> enlargement_before(const Lowering& lowering, const Node& node) {
  const Graph& graph = lowering.graph();
  const Convolution conv(graph, node);
  const ValueId between = node.inputs[op::product_x];
  Enlargement found{lowering.region().index().producer(between), op::ConvTranspose()};
  if (!conv.forward || conv.groups != 1 || conv.filter.kernel.rank() != 2 ||
      !lowering.is_free(found.resize) || lowering.free_reader(between) == no_node ||
      std::ranges::count(node.inputs, between) > 1 ||
      !graph[node.inputs[op::product_weights]].is_constant() || conv.window.padding != Padding::given)
    return std::nullopt;
  op::ConvTranspose transposed{.window = {.strides = {found.factor, found.factor}},
                               .activation = conv.activation};
  found.filter = {conv.filter.outputs};
  for (const int back : {1, 0}) {
    const WindowAxis axis = conv.axis(back);
    const std::int64_t before = conv.window.pads_before.empty() ? 0 : conv.window.pads_before[1 - back];
    const std::int64_t after = conv.window.pads_after.empty() ? 0 : conv.window.pads_after[1 - back];
    // An even filter would leave some positions without their last tap.
    if (axis.stride != 1 || axis.dilation != 1 || axis.kernel % 2 == 0 || std::min(before, after) < 0 ||
        std::max(before, after) >= axis.kernel)
      return std::nullopt;
    transposed.window.pads_before.push_back(axis.kernel - 1 - before);
    transposed.window.pads_after.push_back(axis.kernel - 1 - after);
    found.filter.push_back(axis.kernel + found.factor - 1);
  }
  found.filter.push_back(conv.filter.group_inputs);
  found.transposed = transposed;
  return repeats_pixels(graph, lowering.node(found.resize), found.factor) ? std::optional(found)
                                                                          : std::nullopt;
}

}  // namespace inlay::detail::opencl

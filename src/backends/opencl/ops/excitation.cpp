// Squeeze-and-excitation blocks: a mean, two small layers and a product, in two launches.

#include <algorithm>
#include <optional>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>

#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::int64_t slice = 32;
constexpr std::int64_t most_hidden = 512;
// Every work-group adds up the partial results of all the others of its image.
constexpr std::int64_t most_partials = 16384;

/// The kernels' argument.
struct Excitation {
  cl_int pixels, pixels_per_share, channels, hidden;
  float first_alpha, first_beta, second_alpha, second_beta, last_alpha, last_beta;
};

/// A dense layer on one vector per image, as a Conv or as a MatMul.
struct Layer {
  const Node* node = nullptr;
  std::int64_t inputs = 0, outputs = 0, input_stride = 0, output_stride = 0;
  Activation activation;
};

struct Block {
  std::vector<NodeId> nodes;
  ValueId x = no_value;
  Layer first, second;
};

bool is_f32_or_f16(const Value& value) { return value.type == DataType::f32 || value.type == DataType::f16; }

bool has_a_vector_per_image(const Value& value, std::int64_t length) {
  const Shape& shape = value.shape;
  return is_f32_or_f16(value) && shape.rank() >= 2 && shape.back() == length &&
         std::all_of(shape.begin() + 1, shape.end() - 1, [](std::int64_t size) { return size == 1; });
}

std::optional<Layer> as_layer(const Graph& graph, const Node& node) {
  const auto* conv = node.op.as<op::Conv>();
  const auto* matmul = node.op.as<op::MatMul>();
  if (conv == nullptr && matmul == nullptr) return std::nullopt;
  const Value& weights = graph[node.inputs[op::product_weights]];
  const ValueId bias = node.input(op::product_bias);
  if (!weights.is_constant() || weights.shape.rank() != (conv != nullptr ? 4 : 2) ||
      weights.shape.count() == 0 || (bias != no_value && !graph[bias].is_constant()) ||
      node.input(op::product_residual) != no_value || node.input(op::product_slope) != no_value) {
    return std::nullopt;
  }
  const Shape& sizes = weights.shape;
  Layer layer;
  if (matmul != nullptr) {
    layer = matmul->transpose_b ? Layer{&node, sizes[1], sizes[0], 1, sizes[1], matmul->activation}
                                : Layer{&node, sizes[0], sizes[1], sizes[1], 1, matmul->activation};
  } else {
    const op::FilterView filter = op::FilterView::of(sizes, conv->layout);
    if (conv->groups != 1 || filter.taps != 1) return std::nullopt;
    const WindowGeometry geometry = conv->geometry({1, 1, 1, filter.group_inputs}, sizes);
    if (geometry.height.before != 0 || geometry.width.before != 0) return std::nullopt;
    layer = {&node,           filter.group_inputs, filter.outputs, filter.input_stride, filter.output_stride,
             conv->activation};
  }
  const bool fits = has_a_vector_per_image(graph[node.inputs[op::product_x]], layer.inputs) &&
                    has_a_vector_per_image(graph[node.outputs[0]], layer.outputs);
  return fits ? std::optional(layer) : std::nullopt;
}

bool is_mean_of_pixels(const Graph& graph, const Node& node, ValueId x) {
  const auto* reduce = node.op.as<op::Reduce>();
  const ValueId axes = node.input(1);
  if (reduce == nullptr || reduce->function != op::ReduceFunction::mean || node.inputs[0] != x ||
      axes == no_value || !graph[axes].is_constant()) {
    return false;
  }
  const TensorInfo* const inputs[] = {&graph[x], &graph[axes]};
  return op::Reduce::reduced_axes({inputs}) == 0b0110;
}

/// The node behind `value`, past any reshapes, if nothing else reads it. Adds all of them to `nodes`.
const Node* step_back(const Region& region, ValueId value, std::vector<NodeId>& nodes) {
  while (true) {
    const NodeId id = region.index().producer(value);
    if (id == no_node || !region.contains(id) || region.index().only_reader(value) == no_node) return nullptr;
    nodes.push_back(id);
    const Node& node = region.graph().nodes[id];
    if (node.op.kind() != OpKind::reshape || node.op.is<op::Reinterpret>()) return &node;
    value = node.inputs[0];
  }
}

std::optional<Block> find_block(const Region& region, NodeId last, ValueId x, ValueId gate) {
  const Graph& graph = region.graph();
  const Shape& shape = graph[x].shape;
  if (!is_f32_or_f16(graph[x]) || shape.rank() != 4 || vector_width(shape) != 4 ||
      graph[gate].shape.rank() != 4 || !has_a_vector_per_image(graph[gate], shape.back())) {
    return std::nullopt;
  }
  Block block{{last}, x};
  ValueId value = gate;
  for (Layer* layer : {&block.second, &block.first}) {
    const Node* node = step_back(region, value, block.nodes);
    const std::optional<Layer> found = node != nullptr ? as_layer(graph, *node) : std::nullopt;
    if (!found) return std::nullopt;
    *layer = *found;
    value = node->inputs[op::product_x];
  }
  const Node* mean = step_back(region, value, block.nodes);
  const std::int64_t hidden = block.first.outputs;
  if (mean == nullptr || !is_mean_of_pixels(graph, *mean, x) || block.first.inputs != shape.back() ||
      block.second.inputs != hidden || block.second.outputs != shape.back() || hidden > most_hidden ||
      divide_up(shape.back(), slice) * hidden > most_partials) {
    return std::nullopt;
  }
  std::reverse(block.nodes.begin(), block.nodes.end());
  return block;
}

/// Appends the weights as [input][output], and then the bias.
Status append_layer(const Graph& graph, const Layer& layer, std::vector<float>& to) {
  INLAY_ASSIGN(const AnyTensor weights, to_float(graph[layer.node->inputs[op::product_weights]]));
  const auto from = weights.as<float>();
  for (std::int64_t input = 0; input < layer.inputs; ++input) {
    for (std::int64_t output = 0; output < layer.outputs; ++output)
      to.push_back(from[input * layer.input_stride + output * layer.output_stride]);
  }
  to.resize(to.size() + layer.outputs);
  const ValueId bias = layer.node->input(op::product_bias);
  if (bias == no_value) return {};
  INLAY_ASSIGN(const AnyTensor reals, to_float(graph[bias]));
  std::copy_n(reals.as<float>().data(), layer.outputs, to.end() - layer.outputs);
  return {};
}

Result<Unit> lower(Lowering& lowering, const Block& block, const Activation& last, std::int64_t group) {
  const Activation& first = block.first.activation;
  const Activation& second = block.second.activation;
  Source source("activations.cl");
  source.file("excitation.cl").define("GROUP_SIZE", group).define("SLICE", slice);
  source.define("MOST_HIDDEN", most_hidden).define("X_T", storage_name(lowering, block.x));
  source.define("Y_T", storage_name(lowering, lowering.node(block.nodes.back()).outputs[0]));
  source.define("FIRST_ACTIVATION", function_name(first.function));
  source.define("SECOND_ACTIVATION", function_name(second.function));
  source.define("ACTIVATION", function_name(last.function));
  INLAY_ASSIGN(const Program program, lowering.context().program(source));
  // A compiler may allow these kernels a smaller work-group than the device does.
  for (const char* kernel : {"squeeze", "excite"}) {
    if (!Launch(lowering.context(), program, kernel).over({group}, {group}).status()) return Unit();
  }

  std::vector<float> numbers;
  INLAY_TRY(append_layer(lowering.graph(), block.first, numbers));
  INLAY_TRY(append_layer(lowering.graph(), block.second, numbers));
  PackName name{"excitation"};
  for (const Layer* layer : {&block.first, &block.second}) {
    name.layout += text(", from strides ", layer->input_stride, ' ', layer->output_stride);
    for (const ValueId input :
         {layer->node->input(op::product_weights), layer->node->input(op::product_bias)})
      name.sources.push_back(input == no_value ? Value() : lowering.graph()[input]);
  }
  INLAY_ASSIGN(const Memory layers, lowering.pack<float>(name, std::ssize(numbers), [&](float* to) {
    std::copy(numbers.begin(), numbers.end(), to);
  }));

  const auto planner = [=, hidden = block.first.outputs](const PlanContext& plan, LaunchStep& step) {
    const Shape& x = plan.inputs[0].shape;
    const std::int64_t pixels = x[1] * x[2];
    const std::int64_t slices = divide_up(x[3], slice);
    const std::int64_t pixels_per_round = group / (slice / 4);
    const std::int64_t wanted =
        std::min({divide_up(4 * step.device().compute_units, slices * x[0]),
                  divide_up(pixels, 4 * pixels_per_round), most_partials / (slices * hidden)});
    const std::int64_t pixels_per_share = divide_up(pixels, wanted);
    const std::int64_t shares = divide_up(pixels, pixels_per_share);
    const Excitation excitation{static_cast<cl_int>(pixels),
                                static_cast<cl_int>(pixels_per_share),
                                static_cast<cl_int>(x[3]),
                                static_cast<cl_int>(hidden),
                                first.alpha,
                                first.beta,
                                second.alpha,
                                second.beta,
                                last.alpha,
                                last.beta};
    const Slot partials = step.scratch(x[0] * shares * slices * hidden * sizeof(float));
    for (const auto& [kernel, y] :
         {std::pair("squeeze", Slot::fixed()), std::pair("excite", Slot::output(0))}) {
      step.add(program, kernel)
          .bundle({Slot::input(0), Slot::fixed(layers.buffer), partials, y})
          .args(excitation)
          .over({slices * group, shares, x[0]}, {group, 1, 1});
    }
    step.algorithm = "squeeze and excite";
    return Status();
  };
  return lowering.unit(block.nodes, {block.x}, make_kernel(planner));
}

}  // namespace

Result<Unit> fuse_excitation(NodeId last, Lowering& lowering) {
  const Node& node = lowering.node(last);
  const auto* product = node.op.as<op::Binary>();
  const auto group = static_cast<std::int64_t>(lowering.device().group_size(256));
  constexpr std::uint64_t local_bytes = 8 << 10;
  if (product == nullptr || product->function != BinaryFunction::mul || group < slice ||
      lowering.device().local_memory_bytes < local_bytes ||
      !is_f32_or_f16(lowering.graph()[node.outputs[0]])) {
    return Unit();
  }
  for (const int side : {0, 1}) {
    const auto block = find_block(lowering.region(), last, node.inputs[side], node.inputs[1 - side]);
    if (block) return lower(lowering, *block, product->activation, group);
  }
  return Unit();
}

}  // namespace inlay::detail::opencl

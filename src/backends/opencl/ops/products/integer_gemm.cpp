// Convolutions and matrix products of bytes with constant weights, on a core that multiplies bytes. A
// quantised Add after one goes into its epilogue. implicit_gemm.cpp has all other quantised products.

#include <algorithm>
#include <numeric>

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/quantize.hpp>

#include "src/backends/common/integer_sums.hpp"
#include "src/backends/opencl/exec/memory.hpp"
#include "src/backends/opencl/gemm/cores.hpp"
#include "src/backends/opencl/gemm/integer_weights.hpp"
#include "src/backends/opencl/gemm/prepared.hpp"
#include "src/backends/opencl/gemm/tuner.hpp"
#include "src/backends/opencl/ops/products/channel_terms.hpp"
#include "src/backends/opencl/ops/products/convolution.hpp"
#include "src/backends/opencl/ops/products/pixel_fold.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

int lowest_of(DataType type) { return type == DataType::i8 ? -128 : 0; }
int zero_point_of(const Value& value) {
  return value.is_quantized() ? value.quantization->zero_points[0] : 0;
}

/// A product that suits a core of bytes, seen as a convolution.
struct Product {
  Op convolution;
  Shape filter;
  int weight_zero_point = 0;
  bool is_raw = false;
};

std::optional<int> common_zero_point(const Graph& graph, const Node& node, bool is_raw) {
  const Value& weights = graph[node.inputs[op::product_weights]];
  std::vector<std::int64_t> zero_points{0};
  if (!is_raw) {
    zero_points.assign(weights.quantization->zero_points.begin(), weights.quantization->zero_points.end());
  } else if (const ValueId given = node.input(3); given != no_value) {
    if (!graph[given].is_constant() || graph[given].shape.count() == 0) return std::nullopt;
    zero_points = graph[given].integers();
  }
  if (std::ranges::count(zero_points, zero_points[0]) != std::ssize(zero_points)) return std::nullopt;
  return static_cast<int>(zero_points[0]);
}

std::optional<Product> as_product(const Graph& graph, const Node& node) {
  if (!is_one_of<op::Conv, op::MatMul, op::IntegerMatMul>(node)) return std::nullopt;
  if (!node.op.is<op::IntegerMatMul>() && gives_sums(graph, node)) return std::nullopt;
  const Value& x = graph[node.inputs[op::product_x]];
  const Value& weights = graph[node.inputs[op::product_weights]];
  const bool is_raw = node.op.is<op::IntegerMatMul>();
  if (size_of(x.type) != 1 || size_of(weights.type) != 1 || !weights.is_constant() ||
      weights.shape.count() == 0 || (!is_raw && (!x.is_quantized() || !weights.is_quantized())))
    return std::nullopt;
  const ValueId third = node.input(2);
  if (third != no_value && !(is_raw ? graph[third].shape.is_static() && graph[third].shape.count() == 1
                                    : graph[third].is_constant()))
    return std::nullopt;
  const std::optional<int> zero_point = common_zero_point(graph, node, is_raw);
  if (!zero_point) return std::nullopt;

  const Shape& shape = weights.shape;
  if (const auto* conv = node.op.as<op::Conv>()) {
    // A depthwise one would fill a tile with zeros.
    const bool suits =
        shape.rank() <= 4 && (conv->groups == 1 || Convolution(graph, node).filter.group_inputs > 1);
    return suits ? std::optional(Product{node.op, shape, *zero_point}) : std::nullopt;
  }
  if (shape.rank() != 2) return std::nullopt;
  const auto* matmul = node.op.as<op::MatMul>();
  const op::Conv pointwise{
      .layout = matmul != nullptr && matmul->transpose_b ? op::FilterLayout::ohwi : op::FilterLayout::ihwo,
      .activation = matmul != nullptr ? matmul->activation : Activation()};
  return Product{pointwise, {shape[0], 1, shape[1]}, *zero_point, is_raw};
}

Result<ProductTerms> terms_of(const Graph& graph, const Node& node, std::int64_t channels) {
  std::array<const TensorInfo*, op::product_slope + 1> inputs{};
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (node.input(input) != no_value) inputs[input] = &graph[node.inputs[input]];
  }
  return product_terms({inputs}, *product_activation(node.op), graph[node.outputs[0]], channels);
}

/// Those of a clamp in steps, within what `y` can hold.
cl_float2 bounds_of(const Activation& clamp, const Value& y) {
  const auto lowest = static_cast<float>(lowest_of(y.type) - zero_point_of(y));
  if (clamp.is_identity()) return {{lowest, lowest + 255}};
  return {{std::clamp(clamp.alpha, lowest, lowest + 255), std::clamp(clamp.beta, lowest, lowest + 255)}};
}

/// The quantised Add that takes a product's result.
struct Sum {
  NodeId id = no_node;
  std::size_t side = 0;  ///< Of the product.
  ByteTerms terms;
};

/// Plans the step. Its inputs are x, and the residual, the addend or the zero point of x.
class IntegerGemm {
 public:
  IntegerGemm(const Setup& setup, Form form, const Product& product, bool rows_vary)
      : product_(product), prepared_(setup, form, rows_vary, false) {}

  static Result<Unit> lower(Lowering& lowering, NodeId id, const Product& product, Form form,
                            const std::optional<Sum>& sum);
  Status plan(const PlanContext& plan, LaunchStep& step);

 private:
  Status place_weights(Lowering& lowering, const Node& node, const ProductTerms& terms);
  Status choose_ending(Lowering& lowering, const Node& node, const ProductTerms& terms,
                       const std::optional<Sum>& sum);
  Status add_widening(LaunchStep& step, Argument& x, Operand& a) const;

  Product product_;  ///< After any folding.
  std::optional<PixelFold> fold_;
  PreparedGemm prepared_;
  Packing packing_;
  std::int64_t group_inputs_ = 0, groups_ = 1;
  Memory weights_, terms_, table_;
  IntegerStage stage_;
  bool is_matrix_ = false;
  bool has_second_input_ = false;
};

Status IntegerGemm::place_weights(Lowering& lowering, const Node& node, const ProductTerms& terms) {
  const Value& constant = lowering.graph()[node.inputs[op::product_weights]];
  const Form form = prepared_.form();
  Convolution conv(product_.convolution, product_.filter);
  IntegerWeights weights{constant.as<std::uint8_t>(), constant.type == DataType::i8,
                         product_.weight_zero_point, conv.filter};
  groups_ = conv.groups;
  group_inputs_ = conv.filter.group_inputs;
  // Channels that must be copied anyway may as well become whole chunks.
  const std::int64_t unit = group_inputs_ % 4 != 0 && group_inputs_ > 8 ? 16 : 4;
  conv.filter.group_inputs = divide_up(group_inputs_, unit) * unit;
  INLAY_ASSIGN(packing_, packing_of(conv, form));
  weights.packing = packing_;
  stage_.argument.b_zero_point = weights.signed_zero_point();

  const DeviceMemory::Lasting lasting(*lowering.setup().memory);
  const PackName name{
      text(layout_of(form, packing_), ", zero point ", weights.zero_point, fold_ ? fold_->name() : ""),
      {constant}};
  std::vector<std::uint8_t> folded;
  // Only a load without a cache reads them.
  const auto readable = [&]() -> const IntegerWeights& {
    if (fold_ && folded.empty()) {
      folded = fold_->filter(weights.bytes, weights.zero_point);
      weights.bytes = folded.data();
    }
    return weights;
  };
  INLAY_ASSIGN(weights_, lowering.pack<std::int8_t>(name, packing_.count,
                                                    [&](std::int8_t* to) { readable().pack(form, to); }));
  INLAY_ASSIGN(terms_,
               lowering.pack<std::int32_t>({"integer terms"}, weights.term_words(), [&](std::int32_t* to) {
                 readable().write_terms(stage_.argument.a_zero_point, terms.biases, terms.scales, to);
               }));
  return {};
}

Status IntegerGemm::choose_ending(Lowering& lowering, const Node& node, const ProductTerms& terms,
                                  const std::optional<Sum>& sum) {
  const Graph& graph = lowering.graph();
  Integers& argument = stage_.argument;
  if (product_.is_raw) {
    argument.reads_zero_point = node.input(2) != no_value;
    return {};
  }
  if (!terms.in_steps) {
    stage_.ending = IntegerStage::Ending::terms;
    const std::int64_t channels = std::int64_t{packing_.columns} * packing_.batches;
    stage_.source = real_source(lowering, node.inputs[0], node.outputs[0], vector_width({packing_.columns}));
    INLAY_ASSIGN(const ChannelTerms table, prepare_channel_terms(lowering, node, *product_activation(node.op),
                                                                 channels, true, stage_.source));
    table_ = table.table;
    argument.epilogue = table.argument;
    return {};
  }
  const Value& y = graph[sum ? lowering.node(sum->id).outputs[0] : node.outputs[0]];
  stage_.ending = sum ? IntegerStage::Ending::add : IntegerStage::Ending::steps;
  argument.bounds = bounds_of(terms.activation, graph[node.outputs[0]]);
  argument.y_zero_point = zero_point_of(y) - lowest_of(y.type);
  if (!sum) return {};
  const Value& addend = graph[lowering.node(sum->id).inputs[1 - sum->side]];
  argument.add_bounds = bounds_of(sum->terms.activation, y);
  argument.add_scales = {{sum->terms.scales[sum->side], sum->terms.scales[1 - sum->side]}};
  argument.addend_zero_point = static_cast<float>(zero_point_of(addend) - lowest_of(addend.type));
  return {};
}

Result<Unit> IntegerGemm::lower(Lowering& lowering, NodeId id, const Product& product, Form form,
                                const std::optional<Sum>& sum) {
  const Graph& graph = lowering.graph();
  const Node& node = lowering.node(id);
  const Value& x = graph[node.inputs[op::product_x]];
  const auto gemm = std::make_shared<IntegerGemm>(lowering.setup(), form, product, !x.shape.is_static());
  lowering.setup().tuner->expect(text(x.shape, product.filter));
  gemm->is_matrix_ = !node.op.is<op::Conv>();
  ProductTerms terms;
  if (!product.is_raw) {
    INLAY_ASSIGN(terms,
                 terms_of(graph, node, Convolution(product.convolution, product.filter).filter.outputs));
    gemm->stage_.argument.a_zero_point = zero_point_of(x);
  }
  gemm->fold_ = PixelFold::find(lowering, id);
  if (gemm->fold_) gemm->product_ = {op::Conv{}, gemm->fold_->filter_shape(), product.weight_zero_point};
  INLAY_TRY(gemm->place_weights(lowering, node, terms));
  INLAY_TRY(gemm->choose_ending(lowering, node, terms, sum));

  const ValueId second = sum ? lowering.node(sum->id).inputs[1 - sum->side]
                             : node.input(product.is_raw ? 2 : op::product_residual);
  gemm->has_second_input_ = second != no_value;
  const auto any_strides = [](std::size_t input, const Layout& layout) {
    return input == 0 && is_plain_view(layout, 1);
  };
  const bool copies_image = gemm->fold_ || (!gemm->is_matrix_ && gemm->group_inputs_ % 4 != 0);
  std::vector<NodeId> nodes = gemm->fold_ ? gemm->fold_->nodes() : std::vector<NodeId>();
  nodes.push_back(id);
  if (sum) nodes.push_back(sum->id);
  return lowering.unit(
      std::move(nodes), {gemm->fold_ ? gemm->fold_->input() : node.inputs[op::product_x], second},
      make_kernel([gemm](const PlanContext& plan, LaunchStep& step) { return gemm->plan(plan, step); },
                  copies_image ? +any_strides : nullptr));
}

/// Leaves `x` and `a` describing the copy.
Status IntegerGemm::add_widening(LaunchStep& step, Argument& x, Operand& a) const {
  const int last = x.shape.rank() - 1;
  const cl_int4 strides{
      {narrow(x.strides[last]), narrow(x.strides[last - 1]), narrow(x.strides[1]), narrow(x.strides[0])}};
  x.shape[last] = groups_ * packing_.group_channels;
  x = {x.type, x.shape, dense_strides(x.shape)};
  if (x.count() > INT32_MAX - (1 << 20))
    return fail(ErrorCode::limit_exceeded,
                "the padded input is beyond the 32-bit indices of the OpenCL kernels");
  const Operand wide{step.scratch(x.count()), x.type, x.count()};
  INLAY_ASSIGN(const Program program, step.context().program(Source("widen_channels.cl")));
  step.add(program, "widen_channels")
      .args(a.slot, wide.slot, wide.count / 4, divisor(packing_.group_channels / 4), divisor(groups_))
      .args(divisor(x.shape[last - 1]), divisor(last == 3 ? x.shape[1] : 1), group_inputs_, strides)
      .over(wide.count / 4);
  a = wide;
  return {};
}

Status IntegerGemm::plan(const PlanContext& plan, LaunchStep& step) {
  Argument x = plan.inputs[0];
  if (is_matrix_) {
    const Shape rows{1, x.count() / group_inputs_, group_inputs_};
    x = {x.type, rows, dense_strides(rows)};
  }
  Operand a = input_operand(plan, 0);
  if (fold_) INLAY_TRY(fold_->add(step, x, a));
  WindowGeometry geometry = product_.convolution.as<op::Conv>()->geometry(x.shape, product_.filter);
  Gemm gemm{.problem = {.channels = packing_.channels,
                        .taps_x = packing_.taps_x,
                        .columns = packing_.columns,
                        .depth = packing_.depth,
                        .packed_columns = narrow(packing_.packed_columns)},
            .form = prepared_.form(),
            .a = a,
            .b = {Slot::fixed(weights_.buffer), DataType::i8, packing_.count},
            .y = {Slot::output(0), plan.outputs[0].type, plan.outputs[0].count()},
            .integers = stage_};
  gemm.integers->terms = Slot::fixed(terms_.buffer);
  gemm.integers->table = Slot::fixed(table_.buffer);
  if (has_second_input_) (product_.is_raw ? gemm.slopes : gemm.residual) = input_operand(plan, 1);
  if (stage_.ending == IntegerStage::Ending::add && gemm.residual.count != gemm.y.count)
    return fail(ErrorCode::invalid_argument, "the addend of a product has the shape ", plan.inputs[1].shape);
  const bool widens = group_inputs_ != packing_.group_channels;
  if (widens) INLAY_TRY(add_widening(step, x, gemm.a));
  geometry.input_channels = x.shape.back();
  describe(gemm, packing_, geometry, x);
  INLAY_TRY(prepared_.finish(step, gemm));
  step.algorithm = text("8-bit ", widens ? "widened, " : fold_ ? "folded, " : "", step.algorithm);
  return {};
}

/// The product at `id`, if the rule for quantised ones would take it, and the device has a core of bytes.
std::optional<std::pair<Product, Form>> find_product(const Lowering& lowering, NodeId id) {
  if (!lowering.is_free(id)) return std::nullopt;
  std::optional<Product> product = as_product(lowering.graph(), lowering.node(id));
  const auto takes = [&](const Rule& rule) {
    return rule.matches(lowering.node(id)) && rule.supports(lowering.graph(), lowering.node(id));
  };
  if (!product || std::ranges::none_of(quantized_rules(), takes)) return std::nullopt;
  const std::optional<Form> form = choose_integer_form(lowering.setup());
  return form ? std::optional(std::pair(std::move(*product), *form)) : std::nullopt;
}

Result<Unit> fuse_sum(NodeId id, Lowering& lowering) {
  const Graph& graph = lowering.graph();
  const Node& node = lowering.node(id);
  const Shape& shape = graph[node.outputs[0]].shape;
  const auto terms =
      byte_terms(node.op, graph[node.inputs[0]], graph[node.inputs[1]], graph[node.outputs[0]]);
  if (!terms || !shape.has_rank() || std::ranges::count(shape, unknown_dim) > 0 ||
      node.inputs[0] == node.inputs[1] || graph[node.inputs[0]].shape != shape ||
      graph[node.inputs[1]].shape != shape)
    return Unit();
  const auto producer = [&](std::size_t side) {
    return lowering.region().index().producer(node.inputs[side]);
  };
  // The later one, so that nothing waits longer than it did.
  const std::size_t later =
      producer(0) == no_node || (producer(1) != no_node && producer(1) > producer(0)) ? 1 : 0;
  for (const std::size_t side : {later, 1 - later}) {
    const auto found = find_product(lowering, producer(side));
    if (!found || lowering.free_reader(node.inputs[side]) != id) continue;
    const auto& [product, form] = *found;
    const Convolution conv(product.convolution, product.filter);
    if (product.is_raw || conv.filter.outputs / conv.groups % 8 != 0) continue;
    INLAY_ASSIGN(const ProductTerms own, terms_of(graph, lowering.node(producer(side)), conv.filter.outputs));
    if (own.in_steps)
      return IntegerGemm::lower(lowering, producer(side), product, form, Sum{id, side, *terms});
  }
  return Unit();
}

}  // namespace

Result<Unit> fuse_integer_gemm(NodeId last, Lowering& lowering) {
  if (const auto* binary = lowering.node(last).op.as<op::Binary>())
    return binary->function == BinaryFunction::add ? fuse_sum(last, lowering) : Unit();
  const auto found = find_product(lowering, last);
  return found ? IntegerGemm::lower(lowering, last, found->first, found->second, std::nullopt) : Unit();
}

}  // namespace inlay::detail::opencl

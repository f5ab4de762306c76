// Products with weights that are a DeviceMatrix. One step takes those that share an input, the RMS norm
// before them, and the gate that joins two of them, so that for a few rows all of that is one launch.

#include <algorithm>
#include <deque>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/reduce.hpp>

#include "src/backends/opencl/decoder/matrix_gemm.hpp"
#include "src/backends/opencl/decoder/token_kernels.hpp"
#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/gemm/cores.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::size_t most_products = 3;

/// A MatMul or a BlockMatMul, before its weights are placed.
struct Product {
  NodeId id = no_node;
  const Node* node = nullptr;
  MatrixFormat format;
  Form form = Form::f32;

  ValueId x() const { return node->inputs[op::product_x]; }
  ValueId y() const { return node->outputs[0]; }
  const Activation& activation() const { return *product_activation(node->op); }
};

// TF32 rounds as half does, but has the range of fp32.
Form form_for(const Lowering& lowering, ValueId x, ValueId weights) {
  Setup setup = lowering.setup();
  setup.fast_math |= lowering.fits_half(weights);
  return choose_form(setup, lowering.fits_half(weights) && lowering.fits_half(x));
}

std::optional<Product> as_product(const Lowering& lowering, NodeId id) {
  if (!lowering.is_free(id)) return std::nullopt;
  const Graph& graph = lowering.graph();
  const Node& node = lowering.node(id);
  if (const auto* coded = node.op.as<op::BlockMatMul>()) {
    return Product{
        id, &node,
        MatrixFormat::of_codes(lowering.context().device(), block_matrix(graph, node, coded->format)),
        form_for(lowering, node.inputs[op::product_x], node.inputs[op::block_scales])};
  }
  const auto* matmul = node.op.as<op::MatMul>();
  if (matmul == nullptr || !keeps_weights_as_rows(lowering, node) || !check_float_operands(graph, node))
    return std::nullopt;
  const ValueId weights = node.inputs[op::product_weights];
  const std::int64_t depth = graph[weights].shape[matmul->transpose_b ? 1 : 0];
  Product product{id, &node, MatrixFormat::of_floats(row_type(lowering, weights), depth),
                  form_for(lowering, node.inputs[op::product_x], weights)};
  const auto gathers = [&](NodeId reader) { return lowering.node(reader).op.is<op::Gather>(); };
  if (product.form == Form::tensor_f16 &&
      std::ranges::none_of(lowering.region().index().readers(weights), gathers)) {
    product.format = MatrixFormat::of_floats(DataType::f16, depth);
    product.format.tensor_layout = true;
  }
  return product;
}

/// Whether they can share a launch, apart from their activations and results.
bool go_together(const Graph& graph, const Product& a, const Product& b) {
  const auto is_plain = [&](const Node& node) {
    const ValueId bias = node.input(op::product_bias);
    return node.input(op::product_residual) == no_value && node.input(op::product_slope) == no_value &&
           (bias == no_value || (graph[bias].is_constant() && graph[bias].type == DataType::f32));
  };
  return a.id != b.id && a.x() == b.x() && a.format == b.format && is_plain(*a.node) && is_plain(*b.node);
}

/// The gate and the other product that the node `last` multiplies, or none.
std::vector<Product> find_gated(const Lowering& lowering, NodeId last) {
  const Node& node = lowering.node(last);
  const auto* binary = node.op.as<op::Binary>();
  if (binary == nullptr || binary->function != BinaryFunction::mul || !binary->activation.is_identity())
    return {};
  const Graph& graph = lowering.graph();
  std::vector<Product> products;
  for (const ValueId input : node.inputs) {
    const std::optional<Product> product = as_product(lowering, lowering.region().index().producer(input));
    if (!product || lowering.free_reader(input) != last || graph[input].shape.rank() < 1 ||
        graph[input].shape.back() != graph[node.inputs[0]].shape.back()) {
      return {};
    }
    products.push_back(*product);
  }
  if (products[0].activation().is_identity()) std::swap(products[0], products[1]);
  if (!products[1].activation().is_identity() || !go_together(graph, products[0], products[1])) return {};
  return products;
}

/// `last` after the other products of its input that can share its launch.
std::vector<Product> find_siblings(const Lowering& lowering, const Product& last) {
  std::vector<Product> products;
  for (const NodeId reader : lowering.region().index().readers(last.x())) {
    const std::optional<Product> other = as_product(lowering, reader);
    if (other && products.size() + 1 < most_products && go_together(lowering.graph(), *other, last) &&
        other->activation() == last.activation() &&
        lowering.storage(other->y()) == lowering.storage(last.y())) {
      products.push_back(*other);
    }
  }
  products.push_back(last);
  return products;
}

/// The RMS norm with scales that makes `x` for the nodes `readers` alone, or `no_node`.
NodeId find_norm(const Lowering& lowering, ValueId x, std::span<const NodeId> readers) {
  const Region& region = lowering.region();
  const NodeId id = region.index().producer(x);
  if (!lowering.is_free(id) || region.escapes(x)) return no_node;
  const Graph& graph = lowering.graph();
  const Node& node = lowering.node(id);
  const auto* norm = node.op.as<op::Normalize>();
  const Shape& shape = graph[x].shape;
  const auto is_f32 = [&](ValueId value) { return value != no_value && graph[value].type == DataType::f32; };
  const auto is_inside = [&](NodeId reader) {
    return std::ranges::count(readers, reader) > 0 || lowering.node(reader).op.kind() == OpKind::shape;
  };
  const auto reads_once = [&](NodeId reader) {
    return std::ranges::count(lowering.node(reader).inputs, x) <= 1;
  };
  const bool fits =
      norm != nullptr && norm->rms && shape.rank() > 0 && axis_of(norm->axis, shape) == shape.rank() - 1 &&
      is_f32(node.inputs[0]) && is_f32(x) && is_f32(node.input(1)) && node.input(2) == no_value &&
      std::ranges::all_of(region.index().readers(x), is_inside) && std::ranges::all_of(readers, reads_once);
  return fits ? id : no_node;
}

Result<DeviceMatrix> place_weights(Lowering& lowering, const Product& product) {
  const Node& node = *product.node;
  if (const auto* coded = node.op.as<op::BlockMatMul>())
    return place_codes(lowering, block_matrix(lowering.graph(), node, coded->format));
  return place_floats(lowering, node.inputs[op::product_weights], product.format,
                      !node.op.as<op::MatMul>()->transpose_b);
}

/// Plans the step. Its inputs are x, the norm's scales, and each product's bias, residual and slopes.
class Projection {
 public:
  static Result<Unit> lower(Lowering& lowering, const std::vector<Product>& products, NodeId gate);

  Status plan(const PlanContext& plan, LaunchStep& step) {
    const Matvec matvec = as_matvec(plan);
    // Each vector reads the weights again, if only from the cache.
    const std::int64_t most_vectors = gemms_[0].matrix().format.tensor_layout ? 2 : 8;
    if (input(plan, 0, op::product_slope).count == 0) {
      const TokenKernels* const kernels = token_kernels(gemms_[0].setup());
      const bool streams = kernels != nullptr && kernels->takes(matvec);
      if (streams && matvec.vectors == 1) return kernels->add(step, matvec, false);
      // A prompt's batch is the number of vectors that its tokens will have.
      const bool will_stream = streams && plan.inputs[0].shape.rank() > 2 && plan.inputs[0].shape[0] == 1;
      if (will_stream && rows_vary_ && step.takes_offers()) INLAY_TRY(kernels->add(step, matvec, true));
      if (matvec.vectors <= most_vectors) return add_matvec(gemms_[0].setup().context, step, matvec);
      if (rows_vary_ && !will_stream) offer_matvec(step, matvec);
    }
    return add_gemms(plan, step);
  }

 private:
  static constexpr std::size_t first_term = 2;
  static constexpr std::size_t terms = 3;

  Operand input(const PlanContext& plan, std::size_t product, op::ProductInput term) const {
    if (products_[product].node->input(term) == no_value) return {};
    return input_operand(plan, first_term + product * terms + term - op::product_bias);
  }

  static Operand output(const PlanContext& plan, std::size_t index) {
    return {Slot::output(index), plan.outputs[index].type, plan.outputs[index].count()};
  }

  Matvec as_matvec(const PlanContext& plan) const {
    Matvec matvec{.vectors = plan.inputs[0].count() / products_[0].format.depth,
                  .x = input_operand(plan, 0),
                  .residual = input(plan, 0, op::product_residual),
                  .gains = norm_ ? std::optional(input_operand(plan, 1)) : std::nullopt,
                  .epsilon = epsilon_,
                  .activation = products_[0].activation(),
                  .gated = gate_.has_value(),
                  .may_round = products_[0].form == Form::tensor_f16};
    for (std::size_t i = 0; i < products_.size(); ++i) {
      matvec.parts.push_back({&gemms_[i].matrix(), input(plan, i, op::product_bias),
                              i < plan.outputs.size() ? output(plan, i) : Operand()});
    }
    return matvec;
  }

  /// A value that only this step sees.
  static Placed in_scratch(const PlanContext& plan, LaunchStep& step, ValueId value, DataType type) {
    const Shape& shape = plan[value].shape;
    return {{type, shape, dense_strides(shape)}, step.scratch(shape.count() * size_of(type))};
  }

  Status add_gemms(const PlanContext& plan, LaunchStep& step) {
    Placed x{plan.inputs[0], Slot::input(0)};
    if (norm_) {
      const Placed normed = in_scratch(plan, step, products_[0].x(), norm_->storage[0]);
      INLAY_TRY(step.include(plan, *norm_->kernel, {x, {plan.inputs[1], Slot::input(1)}}, normed));
      x = normed;
    }
    if (gemms_.size() > 1 && std::ranges::all_of(gemms_, &MatrixGemm::can_join))
      return add_joined(plan, step, x);
    std::size_t stripe_bytes = 0;
    for (const MatrixGemm& gemm : gemms_) stripe_bytes = std::max(stripe_bytes, gemm.stripe_bytes());
    const Slot stripe = step.scratch(stripe_bytes);
    std::vector<Placed> results;
    for (std::size_t i = 0; i < products_.size(); ++i) {
      results.push_back(gate_ ? in_scratch(plan, step, products_[i].y(), result_types_[i])
                              : Placed{plan.outputs[i], Slot::output(i)});
      const Gemm gemm{.a = operand_of(x),
                      .bias = input(plan, i, op::product_bias),
                      .residual = input(plan, i, op::product_residual),
                      .slopes = input(plan, i, op::product_slope),
                      .y = operand_of(results[i]),
                      .activation = products_[i].activation()};
      INLAY_TRY(gemms_[i].add(step, gemm, stripe));
    }
    if (!gate_) return {};
    if (gate_->inputs[0] != products_[0].y()) std::swap(results[0], results[1]);
    const std::string algorithm = step.algorithm;
    INLAY_TRY(step.include(plan, *gate_->kernel, results, {plan.outputs[0], Slot::output(0)}));
    step.algorithm = algorithm;
    return {};
  }

  Status add_joined(const PlanContext& plan, LaunchStep& step, const Placed& x) {
    Gemm gemm{.a = operand_of(x),
              .bias = input(plan, 0, op::product_bias),
              .y = output(plan, 0),
              .activation = products_[0].activation(),
              .gated = gate_.has_value()};
    for (std::size_t i = 1; i < gemms_.size(); ++i) {
      INLAY_ASSIGN(Sibling sibling, gemms_[i].as_sibling(step));
      sibling.bias = input(plan, i, op::product_bias);
      if (!gate_) sibling.y = output(plan, i);
      gemm.siblings.push_back(sibling);
    }
    return gemms_[0].add(step, gemm, step.scratch(gemms_[0].stripe_bytes()));
  }

  std::vector<Product> products_;
  std::deque<MatrixGemm> gemms_;
  std::vector<DataType> result_types_;
  /// The norm and the gate's multiplication by themselves, for many rows.
  std::optional<Unit> norm_, gate_;
  float epsilon_ = 0;
  bool rows_vary_ = false;
};

Result<Unit> lower_alone(Lowering& lowering, NodeId id) {
  INLAY_ASSIGN(const Rule* rule, find_rule(lowering.graph(), lowering.node(id)));
  return rule->lower(id, lowering);
}

Result<Unit> Projection::lower(Lowering& lowering, const std::vector<Product>& products, NodeId gate) {
  const auto projection = std::make_shared<Projection>();
  projection->products_ = products;
  projection->rows_vary_ = !lowering.graph()[products[0].x()].shape.is_static();
  Unit unit{.inputs = {products[0].x(), no_value}};
  for (const Product& product : products) {
    INLAY_ASSIGN(DeviceMatrix matrix, place_weights(lowering, product));
    projection->gemms_.emplace_back(lowering.setup(), std::move(matrix), product.form,
                                    projection->rows_vary_);
    projection->result_types_.push_back(lowering.storage(product.y()));
    unit.nodes.push_back(product.id);
    unit.outputs.push_back(product.y());
    for (const auto term : {op::product_bias, op::product_residual, op::product_slope})
      unit.inputs.push_back(product.node->input(term));
  }
  if (const NodeId norm = find_norm(lowering, products[0].x(), unit.nodes); norm != no_node) {
    INLAY_ASSIGN(projection->norm_, lower_alone(lowering, norm));
    projection->epsilon_ = lowering.node(norm).op.as<op::Normalize>()->epsilon;
    std::copy_n(lowering.node(norm).inputs.begin(), 2, unit.inputs.begin());
    unit.nodes.push_back(norm);
  }
  if (gate != no_node) {
    INLAY_ASSIGN(projection->gate_, lower_alone(lowering, gate));
    unit.nodes.push_back(gate);
    unit.outputs = lowering.node(gate).outputs;
  }
  std::ranges::sort(unit.nodes);
  for (const ValueId output : unit.outputs) unit.storage.push_back(lowering.storage(output));
  unit.kernel = make_kernel(
      [projection](const PlanContext& plan, LaunchStep& step) { return projection->plan(plan, step); });
  return unit;
}

Status supports_coded(const Graph& graph, const Node& node) {
  for (const ValueId value : {node.inputs[op::product_x], node.input(op::product_bias), node.outputs[0],
                              node.input(op::product_residual), node.input(op::product_slope)}) {
    if (value != no_value && graph[value].type != DataType::f32 && graph[value].type != DataType::f16)
      return refuse_type(graph[value]);
  }
  return check_block_matrix(block_matrix(graph, node, node.op.as<op::BlockMatMul>()->format));
}

}  // namespace

Result<Unit> fuse_projection(NodeId last, Lowering& lowering) {
  if (const std::optional<Product> product = as_product(lowering, last))
    return Projection::lower(lowering, find_siblings(lowering, *product), no_node);
  const std::vector<Product> gated = find_gated(lowering, last);
  return gated.empty() ? Unit() : Projection::lower(lowering, gated, last);
}

std::span<const Rule> projection_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::BlockMatMul>, supports_coded, fuse_projection}};
  return rules;
}

}  // namespace inlay::detail::opencl

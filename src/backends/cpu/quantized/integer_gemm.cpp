// The kernel and step of every product of two integer operands.

#include "src/backends/cpu/quantized/integer_gemm.hpp"

#include <algorithm>
#include <optional>

#include <inlay/detail/ops/epilogue.hpp>

#include "kernels/cpu/gemm/gemm.hpp"
#include "src/backends/cpu/float/conv_problem.hpp"
#include "src/backends/cpu/quantized/conversion.hpp"

namespace inlay::detail::cpu {
namespace {

// One matrix or filter of weights, and how to pack it.
struct Weights {
  IntegerFilterShape shape;
  std::optional<ConvProblem> convolution;
  FilterElements<std::uint8_t> matrix;  // otherwise; without its data
  std::unique_ptr<IntegerFilter> filter;
  std::shared_ptr<const IntegerGemmResults> results;

  std::string layout() const {
    return filter->layout() + (convolution
                                   ? convolution->weights_layout()
                                   : layout_name("from steps", matrix.output_stride, matrix.input_stride));
  }

  FilterData data(const std::uint8_t* elements, std::span<const std::int32_t> zero_points) const {
    const FilterElements<std::uint8_t> view = convolution ? convolution->weights(elements) : matrix;
    FilterData found{
        convolution ? view.data : elements, view.output_stride, view.input_stride, {}, zero_points};
    ptrdiff_t step = view.tap_stride;
    for (size_t axis = spatial_axes; axis-- > 0; step *= to_signed(shape.axes[axis].taps))
      found.tap_steps[axis] = step;
    return found;
  }
};

class IntegerGemmKernel final : public Kernel {
 public:
  IntegerGemmKernel(IntegerGemm gemm, const Graph& graph, const Machine& machine);

  Status pack(const Lowering& lowering);
  // The operands that are still needed after packing.
  std::vector<ValueId> inputs() const;

  bool reads_strided(std::size_t index, const Layout& /*layout*/) const override {
    return index == op::product_weights && !is_convolution();
  }
  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override;

 private:
  friend class IntegerGemmStep;

  const Value& operand(size_t index) const { return graph_[gemm_.operands[index]]; }
  bool has(size_t index) const { return gemm_.operands[index] != no_value; }
  bool is_convolution() const { return node_.op.is<op::Conv>() || node_.op.is<op::ConvTranspose>(); }

  ZeroPoints kind_of_zero_points() const;
  Result<std::shared_ptr<const Weights>> describe(const Shape& shape, const Shape& strides,
                                                  const std::uint8_t* constant) const;

  IntegerGemm gemm_;
  const Graph& graph_;
  const Node& node_;
  const Machine& machine_;
  std::vector<std::int32_t> zero_points_{0};
  bool zero_points_vary_ = false;
  // These two are set if the weights are packed once.
  std::shared_ptr<const Weights> weights_;
  Memory packed_;
  NextWeights next_;
};

IntegerGemmKernel::IntegerGemmKernel(IntegerGemm gemm, const Graph& graph, const Machine& machine)
    : gemm_(std::move(gemm)), graph_(graph), node_(graph.nodes[gemm_.nodes[0]]), machine_(machine) {
  if (has(weight_zero_points)) {
    const Value& given = operand(weight_zero_points);
    zero_points_vary_ = !given.is_constant();
    zero_points_.resize(to_size(given.shape.count()));
    for (size_t i = 0; given.is_constant() && i < zero_points_.size(); ++i) {
      zero_points_[i] = static_cast<std::int32_t>(given.real(to_signed(i)));
    }
  } else if (operand(op::product_weights).is_quantized()) {
    zero_points_ = operand(op::product_weights).quantization->zero_points;
  }
  if (kind_of_zero_points() != ZeroPoints::per_channel) zero_points_ = {zero_points_[0]};
}

ZeroPoints IntegerGemmKernel::kind_of_zero_points() const {
  if (zero_points_vary_) return zero_points_.size() == 1 ? ZeroPoints::shared : ZeroPoints::per_channel;
  if (std::count(zero_points_.begin(), zero_points_.end(), zero_points_[0]) != std::ssize(zero_points_))
    return ZeroPoints::per_channel;
  return zero_points_[0] + sign_flip(operand(op::product_weights).type) == 128 ? ZeroPoints::none
                                                                               : ZeroPoints::shared;
}

Result<std::shared_ptr<const Weights>> IntegerGemmKernel::describe(const Shape& shape, const Shape& strides,
                                                                   const std::uint8_t* constant) const {
  auto weights = std::make_shared<Weights>();
  if (is_convolution()) {
    weights->shape = {weights->convolution.emplace(node_, operand(op::product_x).shape, shape).shape()};
  } else {
    const int columns = channel_axis(node_, shape);
    const int depth = columns < 0 ? 0 : 2 * shape.rank() - 3 - columns;
    weights->shape.group_inputs = to_size(shape[depth]);
    weights->shape.group_outputs = columns < 0 ? 1 : to_size(shape[columns]);
    weights->matrix = {.output_stride = columns < 0 ? 0 : strides[columns], .input_stride = strides[depth]};
  }

  weights->shape.type = operand(op::product_weights).type;
  weights->shape.zero_points = kind_of_zero_points();
  if (const Shape& y = graph_[gemm_.output].shape; y.is_static() && y.count() > 0)
    weights->shape.rows = to_size(y.count()) / weights->shape.outputs();
  const FilterData data = constant != nullptr ? weights->data(constant, zero_points_) : FilterData();
  weights->filter = make_integer_filter(machine_.isa, weights->shape, constant != nullptr ? &data : nullptr);
  INLAY_ASSIGN(weights->results,
               IntegerGemmResults::of(graph_, gemm_, weights->shape.outputs(), machine_.isa));
  return weights;
}

Status IntegerGemmKernel::pack(const Lowering& lowering) {
  const Value& constant = operand(op::product_weights);
  if (!constant.is_constant() || zero_points_vary_) return {};
  if (!is_convolution() && constant.shape.count(0, constant.shape.rank() - 2) != 1) return {};
  INLAY_ASSIGN(weights_,
               describe(constant.shape, dense_strides(constant.shape), constant.as<std::uint8_t>()));
  // Scales are not packed, so uses that differ only in those share their weights.
  const TensorInfo source{constant.type, constant.shape,
                          std::make_shared<const Quantization>(Quantization{.zero_points = zero_points_}),
                          constant.data};
  INLAY_ASSIGN(
      packed_,
      lowering.pack(weights_->layout(), {source}, weights_->filter->packed_bytes(), [&](void* packed) {
        weights_->filter->pack(weights_->data(constant.as<std::uint8_t>(), zero_points_), packed,
                               machine_.pool);
      }));
  next_ = lowering.next_weights();
  return {};
}

std::vector<ValueId> IntegerGemmKernel::inputs() const {
  std::vector<ValueId> inputs = gemm_.operands;
  if (weights_) inputs[op::product_weights] = inputs[op::product_bias] = inputs[op::product_slope] = no_value;
  if (!zero_points_vary_) inputs[weight_zero_points] = no_value;
  return inputs;
}

// One convolution; or matrix products, one for each matrix of weights.
class IntegerGemmStep final : public Step {
 public:
  IntegerGemmStep(const IntegerGemmKernel& kernel, std::shared_ptr<const Weights> weights,
                  const ImageShape& image, const RowMap& products, const PlanContext& context)
      : kernel_(kernel),
        weights_(std::move(weights)),
        pool_(kernel.machine_.pool),
        how_(weights_->results->how()),
        input_(encoding_of(kernel.operand(op::product_x))),
        products_(products),
        results_per_gemm_(image.output_pixels() * weights_->shape.outputs()),
        packed_bytes_(kernel.weights_ ? 0 : round_up(weights_->filter->packed_bytes(), cache_line_bytes)) {
    const size_t count = products.rows();
    if (count >= pool_.size())
      threads_ =
          pool_.threads_for(count * (packed_bytes_ + results_per_gemm_ * weights_->shape.group_inputs / 16));
    convolution_ = weights_->filter->plan(image, pool_, threads_ > 1 ? 1 : pool_.size());
    worker_bytes_ = packed_bytes_ + convolution_->scratch_bytes();
    scratch_bytes = threads_ * worker_bytes_;
    if (kernel.has(product_scales)) {
      scales_.resize(weights_->shape.outputs() + slack_bytes / sizeof(float));
      given_scales_ = to_size(context.inputs[product_scales].count());
      how_.scales = scales_.data();
    }
    if (!kernel.weights_) zero_points_ = kernel.zero_points_;
    algorithm = convolution_->algorithm();
    if (!kernel.weights_) algorithm += ", packed at each run";
  }

  Status run(const StepBuffers& buffers) override {
    read_parameters(buffers);
    pool_.for_each(products_.rows(), threads_, [&](size_t index, size_t worker) {
      multiply(index, buffers, buffers.scratch + worker * worker_bytes_);
    });
    return {};
  }

 private:
  // Those of IntegerMatMul that arrive as tensors.
  void read_parameters(const StepBuffers& buffers) {
    const auto byte_at = [&](size_t input, size_t index) {
      const int flip = sign_flip(kernel_.operand(input).type);
      return (buffers.inputs[input].host<std::uint8_t>()[index] ^ flip) - flip;
    };
    if (kernel_.has(input_zero_point)) input_.zero = byte_at(input_zero_point, 0);
    for (size_t i = 0; kernel_.zero_points_vary_ && i < zero_points_.size(); ++i)
      zero_points_[i] = byte_at(weight_zero_points, i);
    if (given_scales_ == 1)
      std::fill(scales_.begin(), scales_.end(), *buffers.inputs[product_scales].host<float>());
    if (given_scales_ > 1)
      std::copy_n(buffers.inputs[product_scales].host<float>(), given_scales_, scales_.begin());
  }

  void multiply(size_t index, const StepBuffers& buffers, Buffer scratch) const {
    const RowMap::Place place = index == 0 ? RowMap::Place() : products_.at(index);
    if (!kernel_.weights_) {
      const auto* elements = buffers.inputs[op::product_weights].host<std::uint8_t>() + place.out;
      weights_->filter->pack(weights_->data(elements, zero_points_), scratch.host(), pool_);
    }
    const IntegerOperands operands{
        .input = (buffers.inputs[op::product_x] + to_size(place.in) * size_of(input_.type)).host(),
        .input_zero = input_.zero,
        .packed = (kernel_.weights_ ? kernel_.packed_.buffer : scratch).host(),
        .residual = kernel_.has(op::product_residual) ? buffers.inputs[op::product_residual].host() : nullptr,
        .output = buffers.outputs[0].host(),
        .next_weights = kernel_.next_.start<void>()};
    convolution_->run(operands.from_output(index * results_per_gemm_, how_), how_,
                      (scratch + packed_bytes_).host());
  }

  const IntegerGemmKernel& kernel_;
  std::shared_ptr<const Weights> weights_;
  ThreadPool& pool_;
  Requantization how_;
  Encoding input_;
  RowMap products_;  // to their inputs and weights
  size_t results_per_gemm_;
  size_t packed_bytes_;
  size_t worker_bytes_ = 0;
  size_t threads_ = 1;
  std::unique_ptr<IntegerConvolution> convolution_;
  std::vector<float> scales_;
  size_t given_scales_ = 0;
  std::vector<std::int32_t> zero_points_;
};

// Where each matrix of a MatMul lies in a and in b. With one matrix in b, all of a makes one product.
RowMap batches_of(const Argument& a, const Argument& b) {
  RowMap batches;
  if (b.shape.count(0, b.shape.rank() - 2) == 1) return batches;
  for (int axis = -std::max(a.shape.rank(), b.shape.rank()); axis < -2; ++axis) {
    const auto size = [axis](const Argument& of) {
      return of.shape.rank() < -axis ? 1 : of.shape[of.shape.rank() + axis];
    };
    const auto step = [&](const Argument& of) {
      return size(of) == 1 ? 0 : of.strides[of.shape.rank() + axis];
    };
    batches.nest(to_size(std::max(size(a), size(b))), step(a), step(b));
  }
  return batches;
}

Result<std::unique_ptr<Step>> IntegerGemmKernel::plan(const PlanContext& context) const {
  const Argument& x = context.inputs[op::product_x];
  const Argument& given = context.inputs[op::product_weights];
  std::shared_ptr<const Weights> weights = weights_;
  if (!weights) {
    INLAY_ASSIGN(weights, describe(given.shape, given.strides, nullptr));
  }
  if (node_.op.is<op::MatMul>() && !operand(op::product_weights).is_constant() &&
      weights->shape.group_inputs > deepest_byte_product)
    return fail(ErrorCode::limit_exceeded, "an 8-bit product is at most ", deepest_byte_product, " deep");
  const size_t outputs = weights->shape.outputs();
  if (const auto& convolution = weights->convolution) {
    INLAY_ASSIGN(const ConvSizes sizes, convolution->sizes(x.shape));
    return std::make_unique<IntegerGemmStep>(*this, weights, ImageShape::dense(sizes, outputs, x.type),
                                             RowMap(), context);
  }
  const RowMap products = weights_ ? RowMap() : batches_of(x, given);
  const size_t rows = to_size(context.outputs[0].count()) / outputs / products.rows();
  return std::make_unique<IntegerGemmStep>(*this, weights, ImageShape::matrix(rows, outputs, x.type),
                                           products, context);
}

}  // namespace

int channel_axis(const Node& node, const Shape& weights) {
  if (weights.rank() < 2) return -1;
  if (node.op.is<op::ConvTranspose>()) return 0;
  if (const auto* conv = node.op.as<op::Conv>())
    return conv->layout == op::FilterLayout::ihwo ? weights.rank() - 1 : 0;
  const auto* matmul = node.op.as<op::MatMul>();
  return weights.rank() - (matmul != nullptr && matmul->transpose_b ? 2 : 1);
}

const Activation& gemm_activation(const Node& node) { return *activation_of(node.op); }

Shape with_least_batch(Shape shape) {
  if (shape.rank() >= 2 && !is_number(shape[0])) shape[0] = 1;
  return shape;
}

Result<Unit> lower_integer_gemm(const IntegerGemm& gemm, Lowering& lowering) {
  auto kernel = std::make_unique<IntegerGemmKernel>(gemm, lowering.graph(), lowering.machine());
  INLAY_TRY(kernel->pack(lowering));
  Unit unit{.nodes = gemm.nodes, .inputs = kernel->inputs(), .outputs = {gemm.output}};
  unit.kernel = std::move(kernel);
  return unit;
}

}  // namespace inlay::detail::cpu

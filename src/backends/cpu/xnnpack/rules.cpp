// The products that XNNPACK may run. It checks little and aborts on some mistakes, so everything is checked
// here.

#include "src/backends/cpu/rules.hpp"

#include <algorithm>
#include <cmath>

#include <inlay/detail/infer/evaluate.hpp>

#include "kernels/cpu/gemm/activation.hpp"
#include "src/backends/cpu/float/conv_problem.hpp"
#include "src/backends/cpu/quantized/conversion.hpp"
#include "src/backends/cpu/quantized/integer_gemm.hpp"
#include "src/backends/cpu/xnnpack/runtime.hpp"
#include "src/backends/cpu/xnnpack/tuner.hpp"

namespace inlay::detail::cpu {
namespace {

// A node as a convolution, still without its constants.
struct Problem {
  XnnpackLayer layer;
  ConvSizes sizes;
  op::FilterView weights;
  AnyTensor bias;  // f32, if there is one
};

Status refuse(std::string_view what) { return fail(ErrorCode::unsupported, "XNNPACK does not take ", what); }

// For a batch of one, where that is unknown. No other size may be: each plan packs the weights again.
Status describe_shape(const Node& node, const Shape& input, const Shape& weights, Problem& problem) {
  const Shape x = with_least_batch(input);
  if (!x.is_static() || x.count() == 0 || weights.count() == 0) return refuse("sizes that vary or are zero");
  FilterShape& filter = problem.layer.filter;
  if (const auto* conv = node.op.as<op::Conv>()) {
    const ConvProblem convolution(node, x, weights);
    if (convolution.has_depth()) return refuse("three spatial axes");
    filter = convolution.shape();
    problem.weights = op::FilterView::of(weights, conv->layout);
    INLAY_ASSIGN(problem.sizes, convolution.sizes(x));
  } else {
    if (weights.rank() != 2) return refuse("batches of weights");
    const auto layout = channel_axis(node, weights) == 0 ? op::FilterLayout::ohwi : op::FilterLayout::ihwo;
    problem.weights = op::FilterView::of({weights[0], 1, weights[1]}, layout);
    filter = {.group_inputs = to_size(problem.weights.group_inputs),
              .group_outputs = to_size(problem.weights.outputs)};
    problem.sizes.batch = to_size(x.count(0, x.rank() - 1));
  }
  for (size_t axis = 0; axis < spatial_axes; ++axis) {
    constexpr size_t largest = 1 << 15;
    const FilterAxis& taps = filter.axes[axis];
    const ImageAxis& image = problem.sizes.axes[axis];
    if (image.output == 0 || taps.span() > largest || taps.stride > largest ||
        to_size(image.before) >= taps.span() ||
        (image.output - 1) * taps.stride >= image.input + to_size(image.before)) {
      return refuse("such a window");
    }
  }
  return {};
}

double bias_in_steps(const Problem& problem, size_t channel) {
  if (problem.bias.data() == nullptr) return 0;
  const std::span<const float> scales = problem.layer.weight_scales;
  return problem.bias.as<float>()[channel] /
         (double{problem.layer.input.scale} * scales[scales.size() == 1 ? 0 : channel]);
}

Status describe_quantization(const Node& node, const Value& x, const Value& weights, const Value& y,
                             Problem& problem) {
  XnnpackLayer& layer = problem.layer;
  if (!is_quantized_bytes(x) || !is_quantized_bytes(y) || x.type != y.type || !weights.is_quantized() ||
      !is_byte(weights.type)) {
    return refuse("this mix of types");
  }
  const Quantization& quantization = *weights.quantization;
  layer.weight_scales = quantization.scales;
  layer.weight_zero = unsigned_zero(encoding_of(weights)) - sign_flip(x.type);
  const bool one_zero = std::count(quantization.zero_points.begin(), quantization.zero_points.end(),
                                   quantization.zero_points[0]) == std::ssize(quantization.zero_points);
  const bool per_channel =
      quantization.block == 0 && quantization.axis == channel_axis(node, weights.shape) && one_zero;
  if (x.type == DataType::i8 ? layer.weight_zero != 0 || !(quantization.per_tensor() || per_channel)
                             : !quantization.per_tensor()) {
    return refuse("weights quantised this way");
  }

  const auto is_scale = [](float scale) { return scale > 0 && std::isnormal(scale); };
  const double deepest = static_cast<double>(layer.filter.taps() * layer.filter.group_inputs) * 255 * 255;
  for (size_t channel = 0; channel < layer.filter.outputs(); ++channel) {
    const float scale = quantization.scales[quantization.per_tensor() ? 0 : channel];
    // Below 1, rounding the bias to an integer moves a result by less than half a step.
    const float ratio = layer.input.scale * scale / layer.output.scale;
    if (!is_scale(scale) || !is_scale(layer.input.scale * scale) || !is_scale(layer.output.scale) ||
        ratio < 0x1p-32F || ratio >= 1 || !(std::abs(bias_in_steps(problem, channel)) + deepest < 0x1p31)) {
      return refuse("scales or sums of this size");
    }
  }
  const ByteRange range = ByteRange::clamped(layer.output, layer.low, layer.high);
  return range.low < range.high ? Status() : refuse("a clamp to one value");
}

// XNNPACK always flushes, which would take away a floor that guards a logarithm or a division.
bool has_subnormal_epilogue(const Problem& problem) {
  const auto is_subnormal = [](float value) { return std::fpclassify(value) == FP_SUBNORMAL; };
  return is_subnormal(problem.layer.low) || is_subnormal(problem.layer.high) ||
         (problem.bias.data() != nullptr &&
          std::any_of(problem.bias.as<float>().begin(), problem.bias.as<float>().end(), is_subnormal));
}

Result<Problem> problem_of(const Graph& graph, const Node& node, Isa isa) {
  const Value& x = graph[node.inputs[op::product_x]];
  const Value& weights = graph[node.inputs[op::product_weights]];
  const Value& y = graph[node.outputs[0]];
  const ValueId bias = node.input(op::product_bias);
  if (!weights.is_constant() || (bias != no_value && !graph[bias].is_constant()))
    return refuse("weights that vary");
  const Epilogue epilogue = activation_epilogue(isa, gemm_activation(node));
  if (node.input(op::product_residual) != no_value || node.input(op::product_slope) != no_value ||
      gemm_activation(node).function > UnaryFunction::clamp || !(epilogue.low < epilogue.high)) {
    return refuse("any epilogue but a clamp");
  }
  Problem problem{
      .layer = {
          .input = encoding_of(x), .output = encoding_of(y), .low = epilogue.low, .high = epilogue.high}};
  INLAY_TRY(describe_shape(node, x.shape, weights.shape, problem));
  if (bias != no_value) {
    INLAY_ASSIGN(problem.bias, to_float(graph[bias]));
  }
  if (y.type == DataType::f32 && has_subnormal_epilogue(problem)) return refuse("a subnormal bias or bound");
  if (x.type != DataType::f32 || y.type != DataType::f32)
    INLAY_TRY(describe_quantization(node, x, weights, y, problem));
  return problem;
}

template <class T, class Convert>
void copy_as_ohwi(const op::FilterView& view, const T* from, T* to, const Convert& convert) {
  for (std::int64_t output = 0; output < view.outputs; ++output) {
    for (std::int64_t tap = 0; tap < view.taps; ++tap) {
      const T* first = from + output * view.output_stride + tap * view.tap_stride;
      for (std::int64_t input = 0; input < view.group_inputs; ++input)
        *to++ = convert(first[input * view.input_stride]);
    }
  }
}

void write_bias(const Problem& problem, void* to) {
  for (size_t channel = 0; channel < problem.layer.filter.outputs(); ++channel) {
    if (problem.layer.input.type == DataType::f32) {
      static_cast<float*>(to)[channel] =
          problem.bias.data() == nullptr ? 0 : problem.bias.as<float>()[channel];
    } else {
      static_cast<std::int32_t*>(to)[channel] =
          static_cast<std::int32_t>(std::lrint(bias_in_steps(problem, channel)));
    }
  }
}

Status write_weights(const Problem& problem, const Value& weights, void* to) {
  if (problem.layer.input.type == DataType::f32) {
    INLAY_ASSIGN(const AnyTensor reals, to_float(weights));
    copy_as_ohwi(problem.weights, reals.as<float>().data(), static_cast<float*>(to),
                 [](float real) { return real; });
    return {};
  }
  const int flip = sign_flip(weights.type) ^ sign_flip(problem.layer.input.type);
  copy_as_ohwi(problem.weights, weights.as<std::uint8_t>(), static_cast<std::uint8_t*>(to),
               [flip](std::uint8_t stored) { return static_cast<std::uint8_t>(stored ^ flip); });
  return {};
}

// XNNPACK's own thread pool would spin beside Inlay's and would not survive fork(). So a large step is cut
// into bands of images or of lines, each with a runtime, and Inlay's threads run those.
class XnnpackStep final : public Step {
 public:
  explicit XnnpackStep(ThreadPool& pool) : pool_(pool) { algorithm = "XNNPACK"; }

  Status add_band(const XnnpackLayer& layer, ConvSizes sizes, size_t index, size_t count) {
    ImageAxis& height = sizes.axes[height_axis];
    const ImageAxis& width = sizes.axes[width_axis];
    size_t input_line = 0;
    size_t output_line = 0;
    if (sizes.batch > 1) {
      const size_t first = part_start(sizes.batch, count, index);
      input_line = first * height.input;
      output_line = first * height.output;
      sizes.batch = part_start(sizes.batch, count, index + 1) - first;
    } else {
      const FilterAxis& taps = layer.filter.axes[height_axis];
      output_line = part_start(height.output, count, index);
      height.output = part_start(height.output, count, index + 1) - output_line;
      const ptrdiff_t top = to_signed(output_line * taps.stride) - height.before;
      input_line = to_size(std::max<ptrdiff_t>(top, 0));
      height.before = to_signed(input_line) - top;
      height.input =
          std::min(height.input, to_size(top + to_signed((height.output - 1) * taps.stride + taps.span()))) -
          input_line;
    }
    INLAY_ASSIGN(XnnpackRuntime runtime, XnnpackRuntime::create(layer, sizes));
    const size_t bytes = size_of(layer.input.type);
    bands_.push_back({std::move(runtime), input_line * width.input * layer.filter.inputs() * bytes,
                      output_line * width.output * layer.filter.outputs() * bytes});
    return {};
  }

  Status run(const StepBuffers& buffers) override {
    pool_.for_each(bands_.size(), bands_.size(), [&](size_t index, size_t /*worker*/) {
      Band& band = bands_[index];
      band.status = band.runtime.run((buffers.inputs[0] + band.input_offset).host(),
                                     (buffers.outputs[0] + band.output_offset).host());
    });
    for (const Band& band : bands_) INLAY_TRY(band.status);
    return {};
  }

 private:
  struct Band {
    XnnpackRuntime runtime;
    size_t input_offset = 0;
    size_t output_offset = 0;
    Status status;
  };

  ThreadPool& pool_;
  std::vector<Band> bands_;
};

class XnnpackKernel final : public Kernel {
 public:
  XnnpackKernel(const Problem& problem, Memory weights, Memory bias, ThreadPool& pool)
      : layer_(problem.layer),
        sizes_(problem.sizes),
        weights_(std::move(weights)),
        bias_(std::move(bias)),
        pool_(pool) {
    layer_.bias = bias_.buffer.host();
    layer_.weights = weights_.buffer.host();
  }

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    ConvSizes sizes = sizes_;
    sizes.batch *= to_size(context.outputs[0].count()) / (sizes_.output_pixels() * layer_.filter.outputs());
    constexpr size_t most_copied_bytes = size_t{8} << 20;  // Each runtime packs the weights again.
    const FilterShape& filter = layer_.filter;
    const size_t cycles = sizes.output_pixels() * filter.outputs() * filter.taps() * filter.group_inputs / 8;
    const size_t bands = std::min({pool_.threads_for(cycles), 1 + most_copied_bytes / weights_.bytes,
                                   sizes.batch > 1 ? sizes.batch : sizes.axes[height_axis].output});
    auto step = std::make_unique<XnnpackStep>(pool_);
    for (size_t band = 0; band < bands; ++band) INLAY_TRY(step->add_band(layer_, sizes, band, bands));
    return step;
  }

 private:
  XnnpackLayer layer_;
  ConvSizes sizes_;
  Memory weights_;
  Memory bias_;
  ThreadPool& pool_;
};

Status supports_xnnpack(const Graph& graph, const Node& node, const Machine& machine) {
  if (machine.gemm != GemmChoice::xnnpack &&
      (machine.tuner == nullptr || !machine.tuner->prefers_xnnpack(graph, node, machine)))
    return refuse("what is faster without it");
  if (!start_xnnpack()) return refuse("this processor");
  return problem_of(graph, node, machine.isa).status();
}

Result<Unit> lower_xnnpack(NodeId id, Lowering& lowering) {
  const Node& node = lowering.graph().nodes[id];
  const Value& weights = lowering.graph()[node.inputs[op::product_weights]];
  INLAY_ASSIGN(const Problem problem, problem_of(lowering.graph(), node, lowering.machine().isa));
  const auto pack = [&](std::string_view layout, std::vector<TensorInfo> sources, size_t bytes,
                        const auto& write) {
    return lowering.pack(layout, std::move(sources), bytes + host_alignment, [&](void* to) {
      std::memset(static_cast<std::byte*>(to) + bytes, 0, host_alignment);
      write(to);
    });
  };
  const DataType type = problem.layer.input.type;
  const op::FilterView& view = problem.weights;
  Status written;
  INLAY_ASSIGN(Memory packed, pack(layout_name("XNNPACK weights", type, view.output_stride, view.tap_stride,
                                               view.input_stride),
                                   {weights}, to_size(weights.shape.count()) * size_of(type),
                                   [&](void* to) { written = write_weights(problem, weights, to); }));
  INLAY_TRY(written);
  INLAY_ASSIGN(Memory bias, pack("XNNPACK bias", {}, problem.layer.filter.outputs() * sizeof(float),
                                 [&](void* to) { write_bias(problem, to); }));
  return Unit{.nodes = {id},
              .inputs = {node.inputs[op::product_x]},
              .outputs = node.outputs,
              .kernel = std::make_unique<XnnpackKernel>(problem, std::move(packed), std::move(bias),
                                                        lowering.machine().pool),
              .reads_past_inputs = true};
}

}  // namespace

std::span<const Rule> xnnpack_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Conv>, supports_xnnpack, lower_xnnpack},
                                   {is_one_of<op::MatMul>, supports_xnnpack, lower_xnnpack}};
  return rules;
}

}  // namespace inlay::detail::cpu

// Add, Sub, Mul, pooling and sums on quantised bytes.

#include "kernels/cpu/quantized/pointwise.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/reduce.hpp>

#include "kernels/cpu/gemm/gemm.hpp"
#include "src/backends/cpu/quantized/conversion.hpp"
#include "src/backends/cpu/quantized/planned.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// Their sum fits in 32 bits.
constexpr double most_summed_bytes = 1 << 23;

ByteArithmetic arithmetic_of(const op::Binary& binary, const Encoding& a, const Encoding& b,
                             const Encoding& y) {
  const bool product = binary.function == BinaryFunction::mul;
  const double b_scale = binary.function == BinaryFunction::sub ? -b.scale : b.scale;
  return {.product = product,
          .a_factor = static_cast<float>(a.scale * (product ? b_scale : 1) / y.scale),
          .b_factor = product ? 0 : static_cast<float>(b_scale / y.scale),
          .a = ByteRange::whole(a),
          .b = ByteRange::whole(b),
          .output = binary.activation.is_identity()
                        ? ByteRange::whole(y)
                        : ByteRange::clamped(y, binary.activation.alpha, binary.activation.beta)};
}

template <class Values>
ByteArithmetic arithmetic_of(const Values& values, const Node& node) {
  return arithmetic_of(*node.op.as<op::Binary>(), encoding_of(values[node.inputs[0]]),
                       encoding_of(values[node.inputs[1]]), encoding_of(values[node.outputs[0]]));
}

class ArithmeticStep final : public Step {
 public:
  ArithmeticStep(const Node& node, const PlanContext& context, const Machine& machine)
      : how_(arithmetic_of(context, node)),
        kernels_(pointwise_kernels(machine.isa)),
        pool_(machine.pool),
        count_(to_size(context.outputs[0].count())) {
    const Shape& shape = context.outputs[0].shape;
    // Zero along the axes where an input repeats.
    const auto step = [&](size_t input, int axis) -> ptrdiff_t {
      const Argument& operand = context.inputs[input];
      const int own = axis - shape.rank() + operand.shape.rank();
      return own < 0 || operand.shape[own] == 1 ? 0 : operand.strides[own];
    };
    // A row spans the last axes, for as long as each input either runs on or repeats.
    int outer = shape.rank();
    for (; outer > 0; --outer) {
      if (shape[outer - 1] == 1) continue;
      const std::array repeated{step(0, outer - 1) == 0, step(1, outer - 1) == 0};
      if (row_ > 1 && repeated != repeated_) break;
      repeated_ = repeated;
      row_ *= to_size(shape[outer - 1]);
    }
    for (int axis = 0; axis < outer; ++axis) rows_.nest(to_size(shape[axis]), step(0, axis), step(1, axis));
    reusable_inputs = 0b11;
    algorithm = "int8 arithmetic";
  }

  Status run(const StepBuffers& buffers) override {
    pool_.for_ranges(count_, pool_.threads_for(count_ / 2), [&](size_t begin, size_t end, size_t /*worker*/) {
      for (size_t row = begin / row_; begin < end; ++row) {
        const RowMap::Place place = rows_.at(row);
        const size_t column = begin - row * row_;
        const auto operand = [&](size_t input, ptrdiff_t start) {
          return ByteOperand{
              buffers.inputs[input].host<std::uint8_t>() + start + (repeated_[input] ? 0 : column),
              repeated_[input]};
        };
        const size_t count = std::min(row_ - column, end - begin);
        kernels_.combine(how_, operand(0, place.in), operand(1, place.out),
                         buffers.outputs[0].host<std::uint8_t>() + begin, count);
        begin += count;
      }
    });
    return {};
  }

 private:
  ByteArithmetic how_;
  const PointwiseKernels& kernels_;
  ThreadPool& pool_;
  size_t count_;
  size_t row_ = 1;
  std::array<bool, 2> repeated_{};
  RowMap rows_;  // to the starts of both inputs
};

Status supports_arithmetic(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  const op::Binary& binary = *node.op.as<op::Binary>();
  const bool on_bytes = is_quantized_bytes(graph[node.inputs[0]]) &&
                        is_quantized_bytes(graph[node.inputs[1]]) &&
                        is_quantized_bytes(graph[node.outputs[0]]);
  if (!on_bytes || binary.function > BinaryFunction::mul ||
      binary.activation.function > UnaryFunction::clamp) {
    return no_integer_kernel(node);
  }
  // Beyond this, single precision would be off by a good part of a step.
  constexpr float largest_factor = 1024;
  const ByteArithmetic how = arithmetic_of(graph, node);
  return std::abs(how.a_factor) <= largest_factor && std::abs(how.b_factor) <= largest_factor
             ? Status()
             : no_integer_kernel(node);
}

// The taps of one output along one axis.
struct TapRange {
  size_t first_input = 0;
  size_t inside = 0;
  size_t counted = 0;  // in an average's divisor
};

std::vector<TapRange> tap_ranges(const WindowAxis& axis, bool count_padding) {
  std::vector<TapRange> ranges;
  for (std::int64_t output = 0; output < axis.output; ++output) {
    const std::int64_t start = output * axis.stride - axis.before;
    const auto taps_before = [&](std::int64_t limit) {
      return std::clamp<std::int64_t>((limit - start + axis.dilation - 1) / axis.dilation, 0, axis.kernel);
    };
    const std::int64_t inside = taps_before(axis.input) - taps_before(0);
    ranges.push_back({inside == 0 ? 0 : to_size(start + taps_before(0) * axis.dilation), to_size(inside),
                      to_size(count_padding ? taps_before(axis.input + axis.after) : inside)});
  }
  return ranges;
}

// A Reduce over adjacent axes is a pool with one window per image.
WindowGeometry geometry_of(const Node& node, const PlanContext& context) {
  const Shape& x = context.inputs[0].shape;
  if (const auto* pool = node.op.as<op::Pool>()) return pool->geometry(x);
  const std::vector<const TensorInfo*> inputs = context.inputs_of(node);
  const std::uint32_t axes = op::Reduce::reduced_axes(OpInputs(inputs));
  const int first = std::countr_zero(axes);
  const int last = first + std::popcount(axes);
  return {.batch = x.count(0, first),
          .input_channels = x.count(last, x.rank()),
          .width = {.input = x.count(first, last), .kernel = x.count(first, last)}};
}

class PoolStep final : public Step {
 public:
  PoolStep(const Node& node, const PlanContext& context, const Machine& machine)
      : kernels_(pointwise_kernels(machine.isa)),
        pool_(machine.pool),
        input_(encoding_of(context[node.inputs[0]])),
        output_(encoding_of(context[node.outputs[0]])),
        input_count_(to_size(context.inputs[0].count())) {
    const auto* pool = node.op.as<op::Pool>();
    takes_maximum_ = pool != nullptr && pool->function == op::PoolFunction::max;
    divides_ = pool != nullptr || node.op.as<op::Reduce>()->function == op::ReduceFunction::mean;
    const WindowGeometry geometry = geometry_of(node, context);
    const std::array axes{geometry.depth, geometry.height, geometry.width};
    window_.channels = image_step_ = to_size(geometry.input_channels);
    for (size_t axis = axes.size(); axis-- > 0;) {
      ranges_[axis] = tap_ranges(axes[axis], pool != nullptr && pool->count_padding);
      input_steps_[axis] = image_step_;
      window_.steps[axis] = image_step_ * to_size(axes[axis].dilation);
      image_step_ *= to_size(axes[axis].input);
    }
    lines_ = to_size(geometry.batch * geometry.depth.output * geometry.height.output);
    threads_ = pool_.threads_for(lines_ * ranges_[2].size() * to_size(geometry.taps()) *
                                 (2 + window_.channels / 16));
    algorithm = "int8 pool";
  }

  Status run(const StepBuffers& buffers) override {
    pool_.for_ranges(lines_, threads_, [&](size_t begin, size_t end, size_t /*worker*/) {
      for (size_t line = begin; line < end; ++line) {
        pool_line(line, buffers.inputs[0].host<std::uint8_t>(), buffers.outputs[0].host<std::uint8_t>());
      }
    });
    return {};
  }

 private:
  void pool_line(size_t line, const std::uint8_t* input, std::uint8_t* output) const {
    const size_t slice = line / ranges_[1].size();
    const TapRange& z = ranges_[0][slice % ranges_[0].size()];
    const TapRange& y = ranges_[1][line % ranges_[1].size()];
    ByteWindow window = window_;
    window.end = input + input_count_;
    input += slice / ranges_[0].size() * image_step_ + z.first_input * input_steps_[0] +
             y.first_input * input_steps_[1];
    output += line * ranges_[2].size() * window.channels;
    for (const TapRange& x : ranges_[2]) {
      window.first = input + x.first_input * input_steps_[2];
      window.counts = {z.inside, y.inside, x.inside};
      if (takes_maximum_) {
        kernels_.maximum(window, sign_flip(input_.type), output);
      } else {
        const size_t divisor = divides_ ? std::max<size_t>(z.counted * y.counted * x.counted, 1) : 1;
        kernels_.scaled_sum(window, ByteRange::whole(input_),
                            input_.scale / output_.scale / static_cast<float>(divisor),
                            ByteRange::whole(output_), output);
      }
      output += window.channels;
    }
  }

  const PointwiseKernels& kernels_;
  ThreadPool& pool_;
  Encoding input_;
  Encoding output_;
  size_t input_count_;
  bool takes_maximum_ = false;
  bool divides_ = true;
  ByteWindow window_;
  std::array<std::vector<TapRange>, 3> ranges_;
  std::array<size_t, 3> input_steps_{};
  size_t image_step_ = 0;
  size_t lines_ = 0;
  size_t threads_ = 1;
};

bool maps_bytes_to_bytes(const Graph& graph, const Node& node) {
  return node.outputs.size() == 1 && is_quantized_bytes(graph[node.inputs[0]]) &&
         is_quantized_bytes(graph[node.outputs[0]]);
}

Status supports_pool(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  if (!maps_bytes_to_bytes(graph, node)) return no_integer_kernel(node);
  const op::Pool& pool = *node.op.as<op::Pool>();
  const Value& x = graph[node.inputs[0]];
  const Value& y = graph[node.outputs[0]];
  double taps = 1;
  for (const std::int64_t size : pool.kernel) taps *= static_cast<double>(size);
  const bool keeps_bytes =
      x.type == y.type && *x.quantization == *y.quantization && x.quantization->scales[0] > 0;
  return (pool.function == op::PoolFunction::max ? keeps_bytes : taps <= most_summed_bytes)
             ? Status()
             : no_integer_kernel(node);
}

Status supports_sum(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  const Value& x = graph[node.inputs[0]];
  if (!maps_bytes_to_bytes(graph, node) || node.op.as<op::Reduce>()->function > op::ReduceFunction::mean ||
      node.input(1) == no_value || !graph[node.inputs[1]].is_constant() || x.shape.rank() == 0) {
    return no_integer_kernel(node);
  }
  const std::array<const TensorInfo*, 2> inputs{&x, &graph[node.inputs[1]]};
  const std::uint32_t axes = op::Reduce::reduced_axes(OpInputs(inputs));
  const int first = std::countr_zero(axes);
  const int last = first + std::popcount(axes);
  // Vectors lie along the axes that follow.
  if (axes == 0 || to_size(std::bit_width(axes)) != to_size(last) || last == x.shape.rank())
    return no_integer_kernel(node);
  const Shape summed(std::span(x.shape.begin() + first, x.shape.begin() + last));
  return summed.is_static() && static_cast<double>(summed.count()) <= most_summed_bytes
             ? Status()
             : no_integer_kernel(node);
}

}  // namespace

std::span<const Rule> byte_pointwise_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Binary>, supports_arithmetic, lower_planned<ArithmeticStep>},
      {is_one_of<op::Pool>, supports_pool, lower_planned<PoolStep>},
      {is_one_of<op::Reduce>, supports_sum, lower_planned<PoolStep>}};
  return rules;
}

}  // namespace inlay::detail::cpu

// Add, Sub and Mul of quantised bytes, and pools and sums of quantised integers.

#include "kernels/cpu/quantized/pointwise.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/reduce.hpp>

#include "kernels/cpu/gemm/gemm.hpp"
#include "src/backends/cpu/quantized/conversion.hpp"
#include "src/backends/cpu/quantized/planned.hpp"
#include "src/backends/cpu/quantized/softmax.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

INLAY_COLD ByteArithmetic arithmetic_of(const PlanContext& context, const Node& node) {
  const TensorInfo& a = context[node.inputs[0]];
  const TensorInfo& b = context[node.inputs[1]];
  const TensorInfo& y = context[node.outputs[0]];
  const ByteTerms terms = *byte_terms(node.op, a, b, y);
  const BinaryFunction function = node.op.as<op::Binary>()->function;
  return {.product = function == BinaryFunction::mul,
          .a_factor = terms.scales[0],
          .b_factor = function == BinaryFunction::sub ? -terms.scales[1] : terms.scales[1],
          .a = ByteRange::whole(encoding_of(a)),
          .b = ByteRange::whole(encoding_of(b)),
          .output = range_in_steps(y, terms.activation)};
}

class ArithmeticStep final : public Step {
 public:
  INLAY_COLD ArithmeticStep(const Node& node, const PlanContext& context, const Machine& machine)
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

INLAY_COLD Status supports_arithmetic(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  return byte_terms(node.op, graph[node.inputs[0]], graph[node.inputs[1]], graph[node.outputs[0]])
             ? Status()
             : no_integer_kernel(node);
}

// The taps of one output along one axis.
struct TapRange {
  size_t first_input = 0;
  size_t inside = 0;
  size_t counted = 0;  // in an average's divisor
};

INLAY_COLD std::vector<TapRange> tap_ranges(const WindowAxis& axis, bool count_padding) {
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

// A Reduce is a pool whose windows span the width and the depth. Kept axes lie around and between those.
INLAY_COLD WindowGeometry geometry_of(const Node& node, const PlanContext& context) {
  const Shape& x = context.inputs[0].shape;
  if (const auto* pool = node.op.as<op::Pool>()) return pool->geometry(x);
  const std::vector<const TensorInfo*> inputs = context.inputs_of(node);
  const std::uint32_t axes = op::Reduce::reduced_axes(OpInputs(inputs));
  std::int64_t sizes[] = {1, 1, 1, 1, 1};
  for (int axis = x.rank() - 1, group = 0; axis >= 0; --axis) {
    group += static_cast<int>((axes >> axis ^ group) & 1);
    sizes[group] *= x[axis];
  }
  return {.batch = sizes[4],
          .input_channels = sizes[0],
          .depth = {.input = sizes[3], .kernel = sizes[3]},
          .height = {.input = sizes[2], .output = sizes[2]},
          .width = {.input = sizes[1], .kernel = sizes[1]}};
}

class PoolStep final : public Step {
 public:
  INLAY_COLD PoolStep(const Node& node, const PlanContext& context, const Machine& machine)
      : kernels_(pointwise_kernels(machine.isa)),
        pool_(machine.pool),
        input_(encoding_of(context[node.inputs[0]])),
        output_(encoding_of(context[node.outputs[0]])),
        ratio_(sum_ratio(node.op, context[node.inputs[0]], context[node.outputs[0]])),
        input_count_(to_size(context.inputs[0].count())) {
    const auto* pool = node.op.as<op::Pool>();
    divides_ = pool != nullptr || node.op.as<op::Reduce>()->function == op::ReduceFunction::mean;
    const WindowGeometry geometry = geometry_of(node, context);
    const std::array axes{geometry.depth, geometry.height, geometry.width};
    window_.channels = to_size(geometry.input_channels);
    const size_t bytes = size_of(input_.type);
    // Integer kernels need channels to fill their vectors, and sums that fit in 32 bits.
    const bool on_integers = bytes == size_of(output_.type) && window_.channels > 1 &&
                             geometry.taps() <= std::int64_t{1} << (31 - 8 * bytes);
    if (ratio_ && !on_integers) floats_.emplace(context, node, machine, false, scratch_bytes);
    image_step_ = pixel_bytes_ = window_.channels * (floats_ ? sizeof(float) : bytes);
    for (size_t axis = axes.size(); axis-- > 0;) {
      ranges_[axis] = tap_ranges(axes[axis], pool != nullptr && pool->count_padding);
      input_steps_[axis] = image_step_;
      window_.steps[axis] = image_step_ * to_size(axes[axis].dilation);
      image_step_ *= to_size(axes[axis].input);
    }
    lines_ = to_size(geometry.batch * geometry.depth.output * geometry.height.output);
    threads_ = pool_.threads_for(lines_ * ranges_[2].size() * to_size(geometry.taps()) *
                                 (2 + window_.channels / 16));
    algorithm = floats_ || bytes > 1 ? "exact sums" : "int8 pool";
  }

  Status run(const StepBuffers& buffers) override {
    const Buffer input = floats_ ? floats_->operands(buffers) : buffers.inputs[0];
    const Buffer output = floats_ ? floats_->steps(buffers) : buffers.outputs[0];
    pool_.for_ranges(lines_, threads_, [&](size_t begin, size_t end, size_t /*worker*/) {
      for (size_t line = begin; line < end; ++line)
        pool_line(line, input.host<std::uint8_t>(), output.host<std::uint8_t>());
    });
    if (floats_) floats_->store(buffers);
    return {};
  }

 private:
  void pool_line(size_t line, const std::uint8_t* input, std::uint8_t* output) const {
    const size_t slice = line / ranges_[1].size();
    const TapRange& z = ranges_[0][slice % ranges_[0].size()];
    const TapRange& y = ranges_[1][line % ranges_[1].size()];
    ByteWindow window = window_;
    window.end = input + input_count_ * size_of(input_.type);
    input += slice / ranges_[0].size() * image_step_ + z.first_input * input_steps_[0] +
             y.first_input * input_steps_[1];
    output += line * ranges_[2].size() * pixel_bytes_;
    for (const TapRange& x : ranges_[2]) {
      window.first = input + x.first_input * input_steps_[2];
      window.counts = {z.inside, y.inside, x.inside};
      if (!ratio_) {
        kernels_.maximum(window, sign_flip(input_.type), output);
      } else {
        const size_t divisor = divides_ ? std::max<size_t>(z.counted * y.counted * x.counted, 1) : 1;
        const float factor = *ratio_ / static_cast<float>(divisor);
        if (floats_) {
          kernels_.scaled_float_sum(window, factor, reinterpret_cast<float*>(output));
        } else if (!is_byte(input_.type)) {
          kernels_.scaled_short_sum(window, input_, factor, output_,
                                    reinterpret_cast<std::uint16_t*>(output));
        } else {
          kernels_.scaled_sum(window, ByteRange::whole(input_), factor, ByteRange::whole(output_), output);
        }
      }
      output += pixel_bytes_;
    }
  }

  const PointwiseKernels& kernels_;
  ThreadPool& pool_;
  Encoding input_;
  Encoding output_;
  std::optional<float> ratio_;  // none for a maximum
  std::optional<WholeFloats> floats_;
  size_t input_count_;
  size_t pixel_bytes_ = 0;
  bool divides_ = true;
  ByteWindow window_;
  std::array<std::vector<TapRange>, 3> ranges_;
  std::array<size_t, 3> input_steps_{};
  size_t image_step_ = 0;
  size_t lines_ = 0;
  size_t threads_ = 1;
};

INLAY_COLD Status supports_pool(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  if (node.outputs.size() != 1) return no_integer_kernel(node);
  const Value& x = graph[node.inputs[0]];
  const Value& y = graph[node.outputs[0]];
  const bool keeps_bytes = node.op.as<op::Pool>()->function == op::PoolFunction::max && has_one_step(x) &&
                           is_quantized_bytes(y) && x.type == y.type && *x.quantization == *y.quantization;
  return keeps_bytes || sum_ratio(node.op, x, y) ? Status() : no_integer_kernel(node);
}

INLAY_COLD Status supports_sum(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  const Value& x = graph[node.inputs[0]];
  if (!sum_ratio(node.op, x, graph[node.outputs[0]])) return no_integer_kernel(node);
  // The reduced axes must form at most two groups of neighbours, as any of four axes do.
  if (node.input(1) == no_value || (x.shape.has_rank() && x.shape.rank() <= 4)) return {};
  if (!x.shape.has_rank() || !graph[node.inputs[1]].is_constant()) return no_integer_kernel(node);
  const std::array<const TensorInfo*, 2> inputs{&x, &graph[node.inputs[1]]};
  const std::uint32_t axes = op::Reduce::reduced_axes(OpInputs(inputs));
  return std::popcount(axes & ~(axes << 1)) <= 2 ? Status() : no_integer_kernel(node);
}

}  // namespace

std::span<const Rule> byte_pointwise_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Binary>, supports_arithmetic, lower_planned<ArithmeticStep>},
      {is_one_of<op::Pool>, supports_pool, lower_planned<PoolStep>},
      {is_one_of<op::Reduce>, supports_sum, lower_planned<PoolStep>},
      {is_one_of<op::Softmax>, supports_integer_softmax, lower_with<plan_integer_softmax>}};
  return rules;
}

}  // namespace inlay::detail::cpu

// Quantize, Dequantize and DynamicQuantize.

#include "src/backends/cpu/quantized/conversion.hpp"

#include <algorithm>
#include <cmath>

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/float_mode.hpp>
#include <inlay/ops/quantize.hpp>

#include "src/backends/cpu/quantized/planned.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {

Encoding encoding_of(const TensorInfo& tensor, size_t channel) {
  if (!tensor.is_quantized()) return {.type = tensor.type};
  return {tensor.type, tensor.quantization->scales[channel], tensor.quantization->zero_points[channel]};
}

ByteRange range_in_steps(const TensorInfo& y, const Activation& clamp) {
  const Encoding steps{y.type, 1, y.quantization->zero_points[0]};
  const PlainFloatMode mode;
  return clamp.is_identity() ? ByteRange::whole(steps) : ByteRange::clamped(steps, clamp.alpha, clamp.beta);
}

Status no_integer_kernel(const Node& node) {
  return fail(ErrorCode::unsupported, "the CPU's ", node.op.label(),
              " does not take these types or this quantisation");
}

INLAY_COLD TensorConversion::TensorConversion(const TensorInfo& tensor, const Machine& machine)
    : kernels_(conversions(machine.isa)),
      pool_(machine.pool),
      count_(to_size(tensor.shape.count())),
      run_(count_) {
  const size_t channels = tensor.is_quantized() ? tensor.quantization->scales.size() : 1;
  for (size_t channel = 0; channel < channels; ++channel) encodings_.push_back(encoding_of(tensor, channel));
  if (channels > 1) run_ = to_size(tensor.shape.count(tensor.quantization->axis + 1, tensor.shape.rank()));
}

template <class Convert>
void TensorConversion::for_runs(const Convert& convert) const {
  pool_.for_ranges(count_, pool_.threads_for(count_ / 2), [&](size_t begin, size_t end, size_t /*worker*/) {
    for (size_t run = begin / run_; begin < end; ++run) {
      const size_t stop = std::min(end, (run + 1) * run_);
      const Encoding& encoding = encodings_[run % encodings_.size()];
      convert(encoding, begin, begin * size_of(encoding.type), stop - begin);
      begin = stop;
    }
  });
}

void TensorConversion::decode(const void* from, float* to) const {
  for_runs([&](const Encoding& encoding, size_t index, size_t byte, size_t count) {
    kernels_.decode(static_cast<const std::byte*>(from) + byte, encoding, to + index, count);
  });
}

void TensorConversion::encode(const float* from, void* to) const {
  for_runs([&](const Encoding& encoding, size_t index, size_t byte, size_t count) {
    kernels_.encode(from + index, encoding, static_cast<std::byte*>(to) + byte, count);
  });
}

INLAY_COLD WholeFloats::WholeFloats(const PlanContext& context, const Node& node, const Machine& machine,
                                    bool in_place, size_t& scratch_bytes)
    : input_(with_scale(context[node.inputs[0]], 1), machine),
      output_(with_scale(context[node.outputs[0]], 1), machine),
      steps_offset_(in_place ? 0 : round_up(input_.count() * sizeof(float), cache_line_bytes)) {
  scratch_bytes = steps_offset_ + output_.count() * sizeof(float);
}

Buffer WholeFloats::operands(const StepBuffers& buffers) const {
  input_.decode(buffers.inputs[0].host(), buffers.scratch.host<float>());
  return buffers.scratch;
}

void WholeFloats::store(const StepBuffers& buffers) const {
  output_.encode(steps(buffers).host<float>(), buffers.outputs[0].host());
}

namespace {

class ConversionStep final : public Step {
 public:
  INLAY_COLD ConversionStep(const Node& node, const PlanContext& context, const Machine& machine)
      : input_(context[node.inputs[0]], machine),
        output_(context[node.outputs[0]], machine),
        from_floats_(context.inputs[0].type == DataType::f32),
        to_floats_(context.outputs[0].type == DataType::f32) {
    if (!from_floats_ && !to_floats_) scratch_bytes = input_.count() * sizeof(float);
    algorithm = "convert";
  }

  Status run(const StepBuffers& buffers) override {
    if (to_floats_) {
      input_.decode(buffers.inputs[0].host(), buffers.outputs[0].host<float>());
      return {};
    }
    if (!from_floats_) input_.decode(buffers.inputs[0].host(), buffers.scratch.host<float>());
    output_.encode((from_floats_ ? buffers.inputs[0] : buffers.scratch).host<float>(),
                   buffers.outputs[0].host());
    return {};
  }

 private:
  TensorConversion input_;
  TensorConversion output_;
  bool from_floats_;
  bool to_floats_;
};

class DynamicQuantizeStep final : public Step {
 public:
  INLAY_COLD DynamicQuantizeStep(const Node& node, const PlanContext& context, const Machine& machine)
      : node_(node),
        kernels_(conversions(machine.isa)),
        pool_(machine.pool),
        count_(to_size(context.inputs[0].count())),
        parts_(pool_.threads_for(count_)) {
    algorithm = "range, then convert";
  }

  Status run(const StepBuffers& buffers) override {
    const float* values = buffers.inputs[0].host<float>();
    for_parts([&](size_t part, size_t first, size_t count) {
      parts_[part] = kernels_.extremes(values + first, count);
    });
    Extremes range;
    for (const Extremes& part : parts_)
      range = {std::min(range.low, part.low), std::max(range.high, part.high)};
    const float scale = range.high > range.low ? (range.high - range.low) / 255 : 1;
    const auto zero =
        static_cast<std::uint8_t>(std::nearbyint(std::fmin(std::fmax(-range.low / scale, 0.0F), 255.0F)));
    if (has_output(0)) {
      for_parts([&](size_t /*part*/, size_t first, size_t count) {
        kernels_.encode(values + first, {DataType::u8, scale, zero},
                        buffers.outputs[0].host<std::uint8_t>() + first, count);
      });
    }
    if (has_output(1)) *buffers.outputs[1].host<float>() = scale;
    if (has_output(2)) *buffers.outputs[2].host<std::uint8_t>() = zero;
    return {};
  }

 private:
  bool has_output(size_t index) const {
    return index < node_.outputs.size() && node_.outputs[index] != no_value;
  }

  template <class Task>
  void for_parts(const Task& task) const {
    pool_.for_each(parts_.size(), parts_.size(), [&](size_t part, size_t /*worker*/) {
      const size_t first = part_start(count_, parts_.size(), part);
      task(part, first, part_start(count_, parts_.size(), part + 1) - first);
    });
  }

  const Node& node_;
  const Conversions& kernels_;
  ThreadPool& pool_;
  size_t count_;
  std::vector<Extremes> parts_;
};

INLAY_COLD Status supports_conversion(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  const bool converts =
      TensorConversion::decodes(graph[node.inputs[0]]) && TensorConversion::encodes(graph[node.outputs[0]]);
  return converts ? Status() : no_integer_kernel(node);
}

INLAY_COLD Status supports_dynamic(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  return graph[node.inputs[0]].type == DataType::f32 ? Status() : no_integer_kernel(node);
}

}  // namespace

std::span<const Rule> conversion_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Quantize>, supports_conversion, lower_planned<ConversionStep>},
      {is_one_of<op::Dequantize>, supports_conversion, lower_planned<ConversionStep>},
      {is_one_of<op::DynamicQuantize>, supports_dynamic, lower_planned<DynamicQuantizeStep>}};
  return rules;
}

}  // namespace inlay::detail::cpu

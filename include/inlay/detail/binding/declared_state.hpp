#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include <inlay/detail/api/model_info.hpp>
#include <inlay/detail/api/options.hpp>
#include <inlay/detail/binding/ports.hpp>
#include <inlay/detail/exec/slot.hpp>

// Checks the option `state` against a model's signature.

namespace inlay::detail {

/// Whether `shape` has the rank of `most`, and passes it on no axis.
inline bool within(const Shape& shape, const Shape& most) {
  return shape.rank() == most.rank() &&
         std::equal(shape.begin(), shape.end(), most.begin(), [](auto a, auto b) { return a <= b; });
}

/// Writes what stands for zero in a tensor of this port.
inline void fill_with_zeros(const PortInfo& port, const AnyMutableView& zeros) {
  const bool shifted = port.quantization && port.quantization->per_tensor();
  const std::int32_t zero = shifted ? port.quantization->zero_points[0] : 0;
  if (size_of(port.type) == 2) {
    std::fill_n(static_cast<std::uint16_t*>(zeros.data), zeros.shape.count(),
                static_cast<std::uint16_t>(zero));
  } else {
    std::memset(zeros.data, size_of(port.type) == 1 ? zero : 0, zeros.bytes());
  }
}

/// A size that the model leaves open starts at 1. With a maximum it starts at 0 instead, unless it is one
/// that cannot grow, such as the batch: that starts at its maximum.
inline Shape default_initial_shape(const PortInfo& input, const PortInfo& output, const Shape& most) {
  Shape shape = input.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (is_number(shape[axis])) continue;
    const std::string& name = input.dimension_names[axis];
    const bool kept = !name.empty() && axis < output.shape.rank() && output.dimension_names[axis] == name;
    shape[axis] = !most.has_rank() ? 1 : kept || most[axis] == 1 ? most[axis] : 0;
  }
  return shape;
}

inline Result<StateInfo> resolve_state(const StateOption& option, const Options& options,
                                       const ModelInfo& info) {
  const auto refuse = [&](const auto&... why) {
    return fail(ErrorCode::invalid_option, "option 'state.", option.input, "' ", why...);
  };
  StateInfo state{find_port(info.inputs, option.input), find_port(info.outputs, option.output),
                  option.initial_shape, option.max_shape};
  if (state.input == info.inputs.size())
    return refuse("names no input", suggestion(option.input, port_names(info.inputs)));
  if (state.output == info.outputs.size()) {
    return refuse("comes from '", option.output, "', which is no output",
                  suggestion(option.output, port_names(info.outputs)));
  }
  const PortInfo& input = info.inputs[state.input];
  const PortInfo& output = info.outputs[state.output];
  const auto may_equal = [](auto a, auto b) { return a == b || !is_number(a) || !is_number(b); };
  if (input.type != output.type || (input.shape.has_rank() && output.shape.has_rank() &&
                                    !std::equal(input.shape.begin(), input.shape.end(), output.shape.begin(),
                                                output.shape.end(), may_equal))) {
    return refuse("is ", input.type, input.shape, ", but its output is ", output.type, output.shape);
  }
  if (input.quantization != output.quantization) return refuse("is not quantised as its output is");

  const auto check = [&](const char* key, const Shape& shape) -> Status {
    if (byte_size(input.type, shape) && fits(input.shape, shape)) return {};
    return refuse("has the ", key, ' ', shape, ", but the input is ", input.shape);
  };
  if (state.max_shape.has_rank()) INLAY_TRY(check("max_shape", state.max_shape));
  for (const auto& [name, shape] : options.shapes) {
    if (name == option.input && !state.initial_shape.has_rank()) state.initial_shape = shape;
  }
  if (!state.initial_shape.has_rank()) {
    if (!input.shape.has_rank()) return refuse("needs an initial_shape, since the model gives no rank");
    state.initial_shape = default_initial_shape(input, output, state.max_shape);
  }
  INLAY_TRY(check("initial_shape", state.initial_shape));
  if (state.max_shape.has_rank() && !within(state.initial_shape, state.max_shape))
    return refuse("starts as ", state.initial_shape, ", which is past its max_shape ", state.max_shape);
  return state;
}

/// Fills `info.state` from the options and the ports.
inline Status resolve_state(const Options& options, ModelInfo& info) {
  info.state.clear();
  for (const StateOption& option : options.state) {
    INLAY_ASSIGN(const StateInfo state, resolve_state(option, options, info));
    if (std::any_of(info.state.begin(), info.state.end(),
                    [&](const StateInfo& other) { return other.input == state.input; })) {
      return fail(ErrorCode::invalid_option, "option 'state' names '", option.input, "' twice");
    }
    info.state.push_back(state);
  }
  return {};
}

}  // namespace inlay::detail

#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include <inlay/ops/window.hpp>

#include "src/backends/opencl/lowering/lowering.hpp"

// The host's side of reals.cl and window.cl, and the checks that rules share.

namespace inlay::detail::opencl {

/// Whether reals.cl can read and write it: f32, f16, or up to 16 bits with one scale.
bool is_real(const TensorInfo& value);
/// Whether it is f32, f16 or bf16, which LOAD and STORE take.
bool is_plain_float(const TensorInfo& value);
/// Whether it holds integers or booleans that stand for themselves and fit a long.
bool is_plain_integer(const TensorInfo& value);
Status refuse_type(const TensorInfo& value);
/// Refuses the first of `values` that is present and not real.
Status require_real(const Graph& graph, std::initializer_list<ValueId> values);

/// The same for `is_plain_float`.
Status require_plain_floats(const Graph& graph, std::initializer_list<ValueId> values);

/// A value's `Scaling`; one that changes nothing where it has no quantisation, or is absent.
cl_float2 scaling(const Graph& graph, ValueId value);

/// 4 where the last axis is known to come in fours, and otherwise 1.
int vector_width(const Shape& shape);

/// A source that starts with types.cl and reals.cl, for reading `x` as X_T and writing `y` as Y_T.
Source real_source(const Lowering& lowering, ValueId x, ValueId y, int width);
/// For programs whose quotients are rounded or compared next, and so must not be an ulp off.
Source with_exact_division(const Lowering& lowering, Source source);
/// The name of a value's storage type, or "f32" if it is absent.
std::string_view storage_name(const Lowering& lowering, ValueId value);

/// An expression that applies `function` to the float expression `x`.
std::string call(const Activation& function, std::string_view x);

/// Slots for a node's optional inputs and outputs, where the unit lists them in the node's order.
std::optional<Slot> input_slot(const Node& node, std::size_t index);
std::optional<Slot> output_slot(const Node& node, std::size_t index);

struct WindowArgument {
  struct Axis {
    cl_uint4 outputs;
    cl_uint4 taps;
    std::array<cl_int, 8> sizes;
  };
  explicit WindowArgument(const WindowGeometry& geometry);
  std::array<Axis, 3> axes;
};

/// What the window is along the last axis but `back`, apart from sizes that only a plan knows.
WindowAxis axis_from_end(const Window& window, const Shape& kernel, int back);
/// Refuses a window whose coordinates could pass 32 bits.
Status check_window(const Window& window, const Shape& kernel);

}  // namespace inlay::detail::opencl

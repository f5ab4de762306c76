#pragma once

#include <algorithm>

#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/window.hpp>

// The arithmetic of sliding windows, which convolution and pooling share.

namespace inlay::detail {

/// Checks a list that has an entry per spatial axis, or none.
inline Status check_spatial_list(const char* what, std::span<const std::int64_t> list, int spatial_rank,
                                 std::int64_t least) {
  if (!list.empty() && list.size() != static_cast<std::size_t>(spatial_rank))
    return invalid(what, " has ", list.size(), " entries for ", spatial_rank, " spatial axes");
  for (const std::int64_t entry : list) {
    if (entry < least || entry >= std::int64_t{1} << 31) return invalid(what, " cannot hold ", entry);
  }
  return {};
}

inline Status check_window(const Window& window, int spatial_rank) {
  INLAY_TRY(check_choice("kind of padding", window.padding, Padding::same_lower));
  INLAY_TRY(check_spatial_list("strides", window.strides, spatial_rank, 1));
  INLAY_TRY(check_spatial_list("dilations", window.dilations, spatial_rank, 1));
  INLAY_TRY(check_spatial_list("pads", window.pads_before, spatial_rank, 0));
  return check_spatial_list("pads", window.pads_after, spatial_rank, 0);
}

/// Spatial axis `index` of `spatial_rank`; the last is always the width.
inline WindowAxis& spatial_axis(WindowGeometry& geometry, int index, int spatial_rank) {
  return index == spatial_rank - 1   ? geometry.width
         : index == spatial_rank - 2 ? geometry.height
                                     : geometry.depth;
}

/// The geometry with the attributes filled in, but not yet the outputs' sizes.
inline WindowGeometry declared_geometry(const Window& window, const Shape& x, const Shape& kernel,
                                        std::int64_t output_channels) {
  WindowGeometry geometry{.batch = x[0], .input_channels = x.back(), .output_channels = output_channels};
  for (int index = 0; index < kernel.rank(); ++index) {
    const auto entry = [index](const std::vector<std::int64_t>& list, std::int64_t usual) {
      return list.empty() ? usual : list[index];
    };
    spatial_axis(geometry, index, kernel.rank()) = {.input = x[index + 1],
                                                    .output = unknown_dim,
                                                    .kernel = kernel[index],
                                                    .stride = entry(window.strides, 1),
                                                    .dilation = entry(window.dilations, 1),
                                                    .before = entry(window.pads_before, 0),
                                                    .after = entry(window.pads_after, 0)};
  }
  return geometry;
}

/// How many cells the dilated kernel spans.
inline std::int64_t reach(const WindowAxis& axis) {
  return multiply_dims(axis.kernel - 1, axis.dilation) + 1;
}

/// Shares a total between the two ends. A negative one goes to the end.
inline void share_padding(WindowAxis& axis, std::int64_t total, Padding padding) {
  axis.before = (std::max<std::int64_t>(total, 0) + (padding == Padding::same_upper ? 0 : 1)) / 2;
  axis.after = total - axis.before;
}

/// Works out the output's size, which is zero if the window does not fit, and any automatic padding.
inline void slide(WindowAxis& axis, Padding padding, bool ceil_mode) {
  if (!is_number(axis.kernel)) return;
  if (padding != Padding::given) {
    const bool known = is_number(axis.input);
    const std::int64_t last_step = known && axis.input > 0 ? (axis.input - 1) % axis.stride + 1 : 1;
    share_padding(axis, std::max<std::int64_t>(reach(axis) - last_step, 0), padding);
    axis.output = known              ? (axis.input + axis.stride - 1) / axis.stride
                  : axis.stride == 1 ? axis.input
                                     : unknown_dim;
    return;
  }
  const std::int64_t growth = axis.before + axis.after - reach(axis);
  if (!is_number(axis.input)) {
    if (axis.stride == 1 && growth == -1) axis.output = axis.input;
    return;
  }
  const std::int64_t travel = axis.input + growth + (ceil_mode ? axis.stride - 1 : 0);
  axis.output = travel < 0 ? 0 : travel / axis.stride + 1;
  if (ceil_mode && axis.output > 0 && (axis.output - 1) * axis.stride >= axis.input + axis.before)
    --axis.output;
}

inline WindowGeometry sliding_geometry(const Window& window, const Shape& x, const Shape& kernel,
                                       std::int64_t output_channels, bool ceil_mode) {
  WindowGeometry geometry = declared_geometry(window, x, kernel, output_channels);
  for (int index = 0; index < kernel.rank(); ++index)
    slide(spatial_axis(geometry, index, kernel.rank()), window.padding, ceil_mode);
  return geometry;
}

inline Result<Shape> window_output(WindowGeometry geometry, int spatial_rank) {
  Shape shape{geometry.batch};
  for (int index = 0; index < spatial_rank; ++index) {
    const WindowAxis& axis = spatial_axis(geometry, index, spatial_rank);
    if (axis.output == 0 && axis.input > 0) {
      return invalid("a window that spans ", reach(axis), " leaves no output on a spatial axis of size ",
                     axis.input, " with padding of ", axis.before, " and ", axis.after);
    }
    shape.push_back(axis.output);
  }
  shape.push_back(geometry.output_channels);
  return shape;
}

/// Calls `visit(tap, cell)` for each tap of the window at one position that falls inside the tensor. The
/// position is an output's and the cells are the input's, both row-major over the spatial axes; `transposed`
/// swaps the two.
template <class Visitor>
void for_each_tap(const WindowGeometry& geometry, bool transposed, std::int64_t position,
                  const Visitor& visit) {
  struct Taps {
    std::int64_t first, end, origin, cells;
  };
  const auto inside = [&](const WindowAxis& axis) {
    const std::int64_t positions = transposed ? axis.input : axis.output;
    const std::int64_t cells = transposed ? axis.output : axis.input;
    const std::int64_t origin = position % positions * axis.stride - axis.before;
    position /= positions;
    const auto taps_before = [&](std::int64_t cell) {
      return std::clamp<std::int64_t>((cell - origin + axis.dilation - 1) / axis.dilation, 0, axis.kernel);
    };
    return Taps{taps_before(0), taps_before(cells), origin, cells};
  };
  const Taps x = inside(geometry.width);
  const Taps y = inside(geometry.height);
  const Taps z = inside(geometry.depth);
  for (std::int64_t d = z.first; d < z.end; ++d) {
    for (std::int64_t h = y.first; h < y.end; ++h) {
      const std::int64_t row =
          (z.origin + d * geometry.depth.dilation) * y.cells + y.origin + h * geometry.height.dilation;
      for (std::int64_t w = x.first; w < x.end; ++w) {
        visit((d * geometry.height.kernel + h) * geometry.width.kernel + w,
              row * x.cells + x.origin + w * geometry.width.dilation);
      }
    }
  }
}

inline std::int64_t input_cells(const WindowGeometry& geometry) {
  return geometry.depth.input * geometry.height.input * geometry.width.input;
}

inline std::int64_t output_cells(const WindowGeometry& geometry) {
  return geometry.depth.output * geometry.height.output * geometry.width.output;
}

}  // namespace inlay::detail

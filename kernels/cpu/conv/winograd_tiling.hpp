#pragma once

#include <algorithm>
#include <vector>

#include "kernels/cpu/conv/conv.hpp"
#include "kernels/cpu/conv/winograd_transforms.hpp"
#include "kernels/cpu/gemm/gemm.hpp"

// How a Winograd form covers a filter and an image.
//
// A filter larger than the form is cut into pieces, a whole number of tiles apart. All pieces then use the
// same transformed tiles, and their sum is part of the matrix product: a piece is one more run of its rows.

namespace inlay::detail::cpu {

// Along an axis that is not transformed, a tile is one pixel and a piece is one tap.
struct TileAxis {
  FilterAxis filter;
  size_t tap_stride = 1;  // in the filter's numbering of taps
  size_t points = 1;
  size_t outputs = 1;

  ImageAxis image;
  size_t in_stride = 0;
  size_t out_stride = 0;

  size_t piece_taps() const { return points - outputs + 1; }
  // Pieces start `outputs` taps apart, and only the last uses the taps beyond that.
  size_t pieces() const {
    return filter.taps <= piece_taps() ? 1 : ceil_div(filter.taps - piece_taps(), outputs) + 1;
  }
  bool has_tap(size_t piece, size_t tap) const {
    return piece + 1 == pieces() ? piece * outputs + tap < filter.taps : tap < outputs;
  }

  bool is_possible() const {
    return points == 1 || (filter.stride == 1 && (pieces() == 1 || piece_taps() >= outputs));
  }

  // With dilation, that many tiles interleave.
  size_t spacing() const { return points == 1 ? 1 : filter.dilation; }
  size_t output_tiles() const {
    const size_t block = outputs * spacing();
    return image.output / block * spacing() + std::min(image.output % block, spacing());
  }
  size_t input_tiles() const {
    return (output_tiles() - 1) * filter.stride + (pieces() - 1) * filter.dilation + 1;
  }

  size_t start_of(size_t tile) const {
    return spacing() == 1 ? tile * outputs : tile / spacing() * outputs * spacing() + tile % spacing();
  }
  size_t outputs_from(size_t start) const {
    return start + outputs * spacing() <= image.output ? outputs : ceil_div(image.output - start, spacing());
  }
  // Where one output of a tile finds one tap of the whole filter; negative in the padding.
  ptrdiff_t input_offset(size_t tile, size_t output, size_t tap) const {
    const size_t position = (start_of(tile) + output * spacing()) * filter.stride + tap * filter.dilation;
    const size_t at = to_size(to_signed(position) - image.before);
    return at < image.input ? to_signed(at * in_stride) : -1;
  }
  // Negative for the points that lie in the padding.
  void input_offsets(size_t start, ptrdiff_t* offsets) const {
    for (size_t point = 0; point < points; ++point) {
      const size_t at = to_size(to_signed(start + point * spacing()) - image.before);
      offsets[point] = at < image.input ? to_signed(at * in_stride) : -1;
    }
  }
};

struct TileGrid {
  size_t images = 0;
  size_t rows = 0;
  size_t columns = 0;

  size_t count() const { return images * rows * columns; }

  // Calls visit(index, image, row, column) for `tiles` tiles from `first` on.
  template <class Visit>
  void walk(size_t first, size_t tiles, const Visit& visit) const {
    size_t column = first % columns;
    size_t row = first / columns % rows;
    size_t image = first / columns / rows;
    for (size_t index = 0; index < tiles; ++index) {
      visit(index, image, row, column);
      if (++column < columns) continue;
      column = 0;
      if (++row < rows) continue;
      row = 0;
      ++image;
    }
  }
};

// A form of one axis transforms along `columns`, which is the filter's longer side.
struct Tiling {
  TileAxis rows;
  TileAxis columns;
  TileGrid inputs;
  TileGrid outputs;

  Tiling(const WinogradForm& form, const FilterShape& shape, const ConvSizes& sizes) {
    const ImageAxis& width = sizes.axes[width_axis];
    const size_t pixel_stride = shape.outputs() + sizes.output_gap;
    rows = {.filter = shape.axes[height_axis],
            .tap_stride = shape.axes[width_axis].taps,
            .image = sizes.axes[height_axis],
            .in_stride = width.input * shape.inputs(),
            .out_stride = width.output * pixel_stride};
    columns = {.filter = shape.axes[width_axis],
               .image = width,
               .in_stride = shape.inputs(),
               .out_stride = pixel_stride};
    if (rows.filter.taps > columns.filter.taps) std::swap(rows, columns);
    columns.points = form.points;
    columns.outputs = form.outputs;
    if (form.two_axes) {
      rows.points = form.points;
      rows.outputs = form.outputs;
    }
    inputs = {sizes.batch, rows.input_tiles(), columns.input_tiles()};
    outputs = {sizes.batch, rows.output_tiles(), columns.output_tiles()};
  }

  bool is_possible() const { return rows.is_possible() && columns.is_possible(); }
  size_t pieces() const { return rows.pieces() * columns.pieces(); }
  // Whether each output tile needs its own input tile and no other.
  bool is_one_to_one() const { return pieces() == 1 && rows.filter.stride == 1; }

  // Where each output tile finds its first input tile, if those are `tile_floats` apart.
  RowMap first_inputs(size_t tile_floats) const {
    RowMap map(outputs.images, inputs.rows * inputs.columns * tile_floats, 0);
    map.nest(outputs.rows, to_signed(rows.filter.stride * inputs.columns * tile_floats), 0);
    map.nest(outputs.columns, to_signed(tile_floats), 0);
    return map;
  }

  // From there to the input tile of every `step`-th piece.
  std::vector<ptrdiff_t> piece_offsets(size_t tile_floats, size_t step) const {
    std::vector<ptrdiff_t> offsets;
    for (size_t piece = 0; piece < pieces(); piece += step) {
      const size_t row = piece / columns.pieces() * rows.filter.dilation;
      offsets.push_back(to_signed(
          (row * inputs.columns + piece % columns.pieces() * columns.filter.dilation) * tile_floats));
    }
    return offsets;
  }
};

}  // namespace inlay::detail::cpu

// A block of tiles is transformed, multiplied point by point with the transformed filter, and transformed
// back, all within the cache.

#include "kernels/cpu/winograd.hpp"

#include <algorithm>
#include <vector>

#include "kernels/cpu/gemm_block.hpp"
#include "kernels/cpu/winograd_transforms.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr size_t max_block_tiles = 60;
constexpr size_t min_block_tiles = 30;
constexpr size_t block_input_floats = 40 * 1024;
constexpr size_t min_pass_columns = 32;
constexpr size_t max_axis_points = 8;

// With dilation, that many tiles interleave.
struct TileAxis {
  ImageAxis image;
  size_t dilation;
  size_t points;
  size_t outputs;
  size_t in_stride;
  size_t out_stride;

  size_t tiles() const {
    const size_t block = outputs * dilation;
    return image.output / block * dilation + std::min(image.output % block, dilation);
  }
  size_t first_output(size_t tile) const {
    return dilation == 1 ? tile * outputs : tile / dilation * outputs * dilation + tile % dilation;
  }
  size_t outputs_from(size_t first) const {
    return first + outputs * dilation <= image.output ? outputs : ceil_div(image.output - first, dilation);
  }
  // Negative for the points that lie in the padding.
  void input_offsets(size_t first, ptrdiff_t* offsets) const {
    for (size_t point = 0; point < points; ++point) {
      const size_t at = to_size(to_signed(first + point * dilation) - image.before);
      offsets[point] = at < image.input ? to_signed(at * in_stride) : -1;
    }
  }
};

// A form of one axis transforms `columns`, whichever way the filter lies.
struct Tiling {
  TileAxis rows;
  TileAxis columns;
  size_t count;

  Tiling(const WinogradForm& form, const FilterShape& shape, const ConvSizes& sizes) {
    const auto along = [&](size_t axis, size_t in_stride, size_t out_stride) {
      const bool transformed = shape.axes[axis].taps > 1;
      return TileAxis{sizes.axes[axis],
                      transformed ? shape.axes[axis].dilation : 1,
                      transformed ? form.points : 1,
                      transformed ? form.outputs : 1,
                      in_stride,
                      out_stride};
    };
    const ImageAxis& width = sizes.axes[width_axis];
    rows = along(height_axis, width.input * shape.inputs(), width.output * shape.outputs());
    columns = along(width_axis, shape.inputs(), shape.outputs());
    if (columns.points == 1) std::swap(rows, columns);
    count = sizes.batch * rows.tiles() * columns.tiles();
  }

  // Calls visit(index, image, first output row, first output column) for `tiles` tiles from `first` on.
  template <class Visit>
  void walk(size_t first, size_t tiles, const Visit& visit) const {
    const size_t per_row = columns.tiles();
    const size_t per_image = rows.tiles();
    size_t column = first % per_row;
    size_t row = first / per_row % per_image;
    size_t image = first / per_row / per_image;
    for (size_t index = 0; index < tiles; ++index) {
      visit(index, image, rows.first_output(row), columns.first_output(column));
      if (++column < per_row) continue;
      column = 0;
      if (++row < per_image) continue;
      row = 0;
      ++image;
    }
  }
};

// Weights that are used once per run come from memory, which overlaps with the arithmetic only in part.
size_t with_streaming(size_t cycles, size_t weight_floats) {
  return std::max(cycles, weight_floats) + std::min(cycles, weight_floats) / 4;
}

size_t winograd_cycles(const GemmKernel& kernel, const WinogradForm& form, const FilterShape& shape,
                       size_t tiles) {
  const size_t vectors = ceil_div(shape.inputs(), kernel.lanes) + ceil_div(shape.outputs(), kernel.lanes);
  const size_t transforms = tiles * (3 * vectors + 2);
  return form.tile_points() *
         (transforms + with_streaming(kernel.cycles(tiles, shape.inputs(), shape.outputs()),
                                      shape.inputs() * shape.outputs()));
}

struct Winograd final : ConvMethod {
  const GemmKernel& kernel;
  const WinogradForm& form;
  FilterShape shape;
  // The outputs are taken this many at a time. Each such pass has its weights together, point after point.
  size_t pass_columns = std::max(kernel.panel_columns, min_pass_columns);

  Winograd(const GemmKernel& gemm, const WinogradForm& chosen, const FilterShape& filter)
      : kernel(gemm), form(chosen), shape(filter) {}

  size_t passes() const { return ceil_div(shape.outputs(), pass_columns); }
  size_t columns_of(size_t pass) const {
    return std::min(pass_columns, shape.outputs() - pass * pass_columns);
  }
  size_t weights_of(size_t pass) const { return pass * pass_columns * shape.inputs() * form.tile_points(); }

  std::string name() const override {
    const auto square = [&](size_t side) {
      return std::to_string(side) + (form.two_axes ? "x" + std::to_string(side) : "");
    };
    return "winograd F(" + square(form.outputs) + "," + square(form.taps()) + ")";
  }

  size_t packed_floats() const override {
    return form.tile_points() * kernel.packed_floats(shape.inputs(), shape.outputs());
  }

  void pack(const FilterWeights& weights, float* packed, ThreadPool& pool) const override {
    const size_t threads = pool.threads_for(packed_floats());
    const size_t worker_floats = shape.taps() * shape.inputs() * pass_columns;
    std::vector<float> taps(threads * worker_floats);
    pool.for_each(passes(), threads, [&](size_t pass, size_t worker) {
      float* mine = taps.data() + worker * worker_floats;
      const size_t floats = kernel.packed_floats(shape.inputs(), columns_of(pass));
      for (size_t tap = 0; tap < shape.taps(); ++tap) {
        kernel.pack({weights.at(pass * pass_columns, tap), shape.inputs(), columns_of(pass),
                     weights.input_stride, weights.output_stride},
                    mine + tap * floats, shape.inputs(), 0);
      }
      form.transform_filter(mine, floats, packed + weights_of(pass), floats);
    });
  }

  std::unique_ptr<ConvPlan> plan(const ConvSizes& sizes, ThreadPool& pool) const override;
};

// With enough tiles, each thread takes whole blocks of them. With few, all are transformed into shared memory
// first, and the threads then divide the weights.
class WinogradPlan final : public ConvPlan {
 public:
  WinogradPlan(const Winograd& method, const ConvSizes& sizes, ThreadPool& pool)
      : method_(method),
        tiling_(method.form, method.shape, sizes),
        pool_(pool),
        in_image_floats_(sizes.axes[height_axis].input * sizes.axes[width_axis].input *
                         method.shape.inputs()),
        out_image_floats_(sizes.output_pixels() / sizes.batch * method.shape.outputs()),
        threads_(pool.threads_for(winograd_cycles(method.kernel, method.form, method.shape, tiling_.count))),
        tile_floats_(round_up(method.shape.inputs(), method.kernel.lanes)),
        zeros_(method.shape.inputs()) {
    const size_t points = method.form.tile_points();
    const size_t tiles = tiling_.count;
    const bool heavy_weights = method.packed_floats() > 8 * block_input_floats;
    const size_t most = heavy_weights ? max_block_tiles
                                      : std::clamp(block_input_floats / (points * tile_floats_),
                                                   min_block_tiles, max_block_tiles);
    blocks_ = ceil_div(tiles, most);
    shares_input_ =
        threads_ > 1 && tiles < threads_ * (heavy_weights ? min_block_tiles : min_block_tiles / 4);
    if (shares_input_) {
      blocks_ = std::max(blocks_, std::min(ceil_div(threads_, method.passes()), ceil_div(tiles, granule)));
    } else {
      blocks_ = round_up(blocks_, threads_);
    }
    const size_t block_tiles = ceil_div(ceil_div(tiles, granule), blocks_) * granule;
    input_point_stride_ = spread_stride((shares_input_ ? tiles : block_tiles) * tile_floats_);
    product_point_stride_ = spread_stride(block_tiles * method.pass_columns);
    shared_floats_ = shares_input_ ? points * input_point_stride_ : 0;
    worker_floats_ = points * (product_point_stride_ + (shares_input_ ? 0 : input_point_stride_));
  }

  size_t scratch_floats() const override { return shared_floats_ + threads_ * worker_floats_; }

  void run(const ConvBuffers& buffers) const override {
    const auto products_of = [&](size_t worker) {
      return buffers.scratch + shared_floats_ + worker * worker_floats_;
    };
    if (!shares_input_) {
      pool_.for_each(blocks_, threads_, [&](size_t block, size_t worker) {
        float* inputs = products_of(worker) + method_.form.tile_points() * product_point_stride_;
        transform_inputs(buffers.in, first_tile(block), first_tile(block + 1), inputs);
        finish_block(buffers, block, 0, method_.passes(), inputs, products_of(worker));
      });
      return;
    }
    pool_.for_ranges(tiling_.count, threads_, [&](size_t begin, size_t end, size_t /*worker*/) {
      transform_inputs(buffers.in, begin, end, buffers.scratch + begin * tile_floats_);
    });
    pool_.for_each(method_.passes() * blocks_, threads_, [&](size_t index, size_t worker) {
      const size_t block = index % blocks_;
      const size_t pass = index / blocks_;
      finish_block(buffers, block, pass, pass + 1, buffers.scratch + first_tile(block) * tile_floats_,
                   products_of(worker));
    });
  }

 private:
  static constexpr size_t granule = 2;

  size_t first_tile(size_t block) const {
    return std::min(tiling_.count, part_start(ceil_div(tiling_.count, granule), blocks_, block) * granule);
  }

  void transform_inputs(const float* in, size_t begin, size_t end, float* to) const {
    tiling_.walk(begin, end - begin, [&](size_t index, size_t image, size_t row, size_t column) {
      ptrdiff_t rows[max_axis_points];
      ptrdiff_t columns[max_axis_points];
      tiling_.rows.input_offsets(row, rows);
      tiling_.columns.input_offsets(column, columns);
      const float* const start = in + image * in_image_floats_;
      const float* const zeros = zeros_.data();
      const float* pixels[WinogradForm::max_tile_points];
      const float** pixel = pixels;
      for (size_t y = 0; y < tiling_.rows.points; ++y) {
        for (size_t x = 0; x < tiling_.columns.points; ++x) {
          *pixel++ = rows[y] < 0 || columns[x] < 0 ? zeros : start + rows[y] + columns[x];
        }
      }
      method_.form.transform_input(pixels, method_.shape.inputs(), to + index * tile_floats_,
                                   input_point_stride_);
    });
  }

  void finish_block(const ConvBuffers& buffers, size_t block, size_t first_pass, size_t end_pass,
                    const float* inputs, float* products) const {
    const size_t count = first_tile(block + 1) - first_tile(block);
    OutputTile tiles[max_block_tiles];
    tiling_.walk(first_tile(block), count, [&](size_t index, size_t image, size_t row, size_t column) {
      const size_t offset =
          image * out_image_floats_ + row * tiling_.rows.out_stride + column * tiling_.columns.out_stride;
      tiles[index] = {to_signed(offset), tiling_.rows.outputs_from(row),
                      tiling_.columns.outputs_from(column)};
    });
    const auto outputs_of = [&](size_t begin, size_t end) {
      const size_t channel = begin * method_.pass_columns;
      return OutputTiles{{tiles, count},
                         to_signed(tiling_.rows.out_stride * tiling_.rows.dilation),
                         to_signed(tiling_.columns.out_stride * tiling_.columns.dilation),
                         std::min(end * method_.pass_columns, method_.shape.outputs()) - channel,
                         buffers.out + channel,
                         buffers.epilogue.from_channel(channel)};
    };
    RowBlock rows;
    const size_t depth = method_.shape.inputs();
    for (size_t pass = first_pass; pass < end_pass; ++pass) {
      const size_t width = round_up(method_.columns_of(pass), method_.kernel.lanes);
      rows.fill(count, to_signed(tile_floats_), to_signed(width));
      Product product{inputs, Runs{depth}, buffers.packed + method_.weights_of(pass), width, {products}};
      for (size_t point = 0; point < method_.form.tile_points(); ++point) {
        product.next_b = product.packed_b + depth * width;
        method_.kernel.multiply(product, rows);
        product.a += input_point_stride_;
        product.packed_b = product.next_b;
        product.out.values += product_point_stride_;
      }
      method_.form.transform_outputs(products, width, product_point_stride_, outputs_of(pass, pass + 1));
    }
    if (buffers.epilogue.function) apply_function(outputs_of(first_pass, end_pass));
  }

  static void apply_function(const OutputTiles& outputs) {
    const bool adjacent = outputs.column_stride == to_signed(outputs.channels);
    for (const OutputTile& tile : outputs.tiles) {
      const size_t together = adjacent ? tile.columns : 1;
      for (size_t row = 0; row < tile.rows; ++row) {
        float* pixels = outputs.out.values + tile.offset + to_signed(row) * outputs.row_stride;
        for (size_t column = 0; column < tile.columns; column += together) {
          outputs.epilogue.apply_function(pixels + to_signed(column) * outputs.column_stride, together,
                                          outputs.channels);
        }
      }
    }
  }

  const Winograd& method_;
  Tiling tiling_;
  ThreadPool& pool_;
  size_t in_image_floats_;
  size_t out_image_floats_;
  size_t threads_;
  size_t tile_floats_;
  std::vector<float> zeros_;
  size_t blocks_ = 0;
  bool shares_input_ = false;
  size_t input_point_stride_ = 0;
  size_t product_point_stride_ = 0;
  size_t shared_floats_ = 0;
  size_t worker_floats_ = 0;
};

std::unique_ptr<ConvPlan> Winograd::plan(const ConvSizes& sizes, ThreadPool& pool) const {
  return std::make_unique<WinogradPlan>(*this, sizes, pool);
}

bool fits(const WinogradForm& form, const FilterShape& shape) {
  const size_t height = shape.axes[height_axis].taps;
  const size_t width = shape.axes[width_axis].taps;
  return std::max(height, width) == form.taps() &&
         std::min(height, width) == (form.two_axes ? form.taps() : 1);
}

}  // namespace

std::unique_ptr<ConvMethod> make_winograd_if_faster(Isa isa, const FilterShape& shape,
                                                    const ConvSizes& typical) {
  const GemmKernel& kernel = gemm_kernel(isa);
  constexpr size_t min_channels = 8;
  if (shape.transposed || shape.groups != 1 || std::min(shape.inputs(), shape.outputs()) < min_channels ||
      shape.axes[height_axis].stride != 1 || shape.axes[width_axis].stride != 1) {
    return nullptr;
  }
  const size_t depth = shape.taps() * shape.inputs();
  const size_t direct =
      with_streaming(kernel.cycles(typical.output_pixels(), depth, shape.outputs()), depth * shape.outputs());
  // It takes more memory and rounds worse, so it has to win clearly.
  size_t best_cycles = direct - direct / 7;
  const WinogradForm* best = nullptr;
  for (const WinogradForm& form : winograd_forms(isa)) {
    if (!fits(form, shape)) continue;
    const size_t cycles = winograd_cycles(kernel, form, shape, Tiling(form, shape, typical).count);
    if (cycles < best_cycles) {
      best_cycles = cycles;
      best = &form;
    }
  }
  return best == nullptr ? nullptr : std::make_unique<Winograd>(kernel, *best, shape);
}

}  // namespace inlay::detail::cpu

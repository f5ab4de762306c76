// A block of tiles is transformed, multiplied point by point with the transformed filter, and transformed
// back, all within the cache.

#include "kernels/cpu/conv/winograd.hpp"

#include <algorithm>
#include <vector>

#include <inlay/detail/support/config.hpp>

#include "kernels/cpu/conv/winograd_guard.hpp"
#include "kernels/cpu/conv/winograd_taps.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr size_t max_block_tiles = 60;
constexpr size_t min_block_tiles = 30;
constexpr size_t block_input_floats = 40 * 1024;
constexpr size_t min_pass_columns = 32;
constexpr size_t max_axis_points = 8;

size_t winograd_cycles(const GemmKernel& kernel, const WinogradForm& form, const FilterShape& shape,
                       const Tiling& tiling, bool keeps_taps) {
  constexpr size_t per_vector = 3;
  const size_t transforms =
      tiling.inputs.count() * (per_vector * ceil_div(shape.inputs(), kernel.lanes) + 2) +
      tiling.outputs.count() * per_vector * ceil_div(shape.outputs(), kernel.lanes);
  if (keeps_taps) {
    constexpr size_t per_group = 160;
    const size_t weights = shape.inputs() * shape.outputs();
    const size_t groups = ceil_div(tiling.outputs.count(), TapProducts::tiles_together);
    return form.tile_points() * transforms +
           with_cold_weights(groups * per_group * weights / kernel.lanes, shape.taps() * weights);
  }
  return form.tile_points() *
         (transforms + kernel.cycles_with_cold_weights(tiling.outputs.count(),
                                                       tiling.pieces() * shape.inputs(), shape.outputs()));
}

bool can_keep_taps(const WinogradForm& form, const FilterShape& shape, const Tiling& tiling) {
  return form.tile_points() == WinogradForm::max_tile_points && tiling.is_one_to_one() &&
         shape.taps() == form.tile_taps() && shape.inputs() % TapProducts::slice_depth == 0;
}

struct Winograd final : ConvMethod {
  const GemmKernel& kernel;
  EnergyKernels energy;
  const WinogradForm& form;
  FilterShape shape;
  Tiling pieces;               // for no image in particular
  MultiplyTaps multiply_taps;  // if the filter is kept as it is
  size_t depth = pieces.pieces() * shape.inputs();
  // The outputs are taken this many at a time. Each such pass has its weights together, point after point.
  size_t pass_columns = std::max(multiply_taps != nullptr ? 0 : kernel.panel_columns, min_pass_columns);

  Winograd(Isa isa, const WinogradForm& chosen, const FilterShape& filter, bool keeps_taps)
      : kernel(gemm_kernel(isa)),
        energy(energy_kernels(isa)),
        form(chosen),
        shape(filter),
        pieces(chosen, filter, {}),
        multiply_taps(keeps_taps ? tap_products_kernel(isa) : nullptr) {}

  size_t passes() const { return ceil_div(shape.outputs(), pass_columns); }
  size_t columns_of(size_t pass) const {
    return std::min(pass_columns, shape.outputs() - pass * pass_columns);
  }
  size_t matrices() const { return multiply_taps != nullptr ? form.tile_taps() : form.tile_points(); }
  size_t weights_of(size_t pass) const { return pass * pass_columns * depth * matrices(); }

  INLAY_COLD std::string name() const override {
    const auto square = [&](size_t side) {
      return std::to_string(side) + (form.two_axes ? "x" + std::to_string(side) : "");
    };
    return "winograd F(" + square(form.outputs) + "," + square(form.taps()) + ")" +
           (pieces.pieces() > 1 ? ", " + std::to_string(pieces.pieces()) + " pieces" : "") +
           (multiply_taps != nullptr ? ", transformed as used" : "");
  }

  INLAY_COLD std::string layout() const override {
    return layout_name("winograd", form.points, form.outputs, form.two_axes, pass_columns, matrices()) +
           kernel.layout() + shape.layout();
  }

  size_t packed_floats() const override { return matrices() * kernel.packed_floats(depth, shape.outputs()); }

  void pack(const FilterWeights& weights, float* packed, ThreadPool& pool) const override {
    const size_t threads = pool.threads_for(packed_floats());
    if (multiply_taps != nullptr) {
      return pool.for_each(passes(), threads, [&](size_t pass, size_t /*worker*/) {
        pack_taps(weights, pass, packed + weights_of(pass));
      });
    }
    const size_t worker_floats = pieces.rows.piece_taps() * form.taps() * depth * pass_columns;
    std::vector<float> taps(threads * worker_floats);
    pool.for_each(passes(), threads, [&](size_t pass, size_t worker) {
      float* const mine = taps.data() + worker * worker_floats;
      const size_t floats = kernel.packed_floats(depth, columns_of(pass));
      for (size_t y = 0; y < pieces.rows.piece_taps(); ++y) {
        for (size_t x = 0; x < form.taps(); ++x)
          pack_tap(weights, pass, y, x, mine + (y * form.taps() + x) * floats);
      }
      form.transform_filter(mine, floats, packed + weights_of(pass), floats);
    });
  }

  INLAY_COLD void pack_taps(const FilterWeights& weights, size_t pass, float* packed) const {
    constexpr size_t slice = TapProducts::slice_depth;
    for (size_t input = 0; input < depth; input += slice) {
      for (size_t column = 0; column < columns_of(pass); column += kernel.lanes) {
        for (size_t tap = 0; tap < shape.taps(); ++tap, packed += slice * kernel.lanes) {
          kernel.pack(
              {weights.at(pass * pass_columns + column, tap) + to_signed(input) * weights.input_stride, slice,
               std::min(kernel.lanes, columns_of(pass) - column), weights.input_stride,
               weights.output_stride},
              packed, slice, 0);
        }
      }
    }
  }

  // One tap of every piece, as a packed matrix.
  void pack_tap(const FilterWeights& weights, size_t pass, size_t y, size_t x, float* packed) const {
    static constexpr float zero = 0;
    const TileAxis& rows = pieces.rows;
    const TileAxis& columns = pieces.columns;
    for (size_t piece = 0; piece < pieces.pieces(); ++piece) {
      const size_t row = piece / columns.pieces();
      const size_t column = piece % columns.pieces();
      MatrixView source{&zero, shape.inputs(), columns_of(pass)};
      if (rows.has_tap(row, y) && columns.has_tap(column, x)) {
        const size_t tap =
            (row * rows.outputs + y) * rows.tap_stride + (column * columns.outputs + x) * columns.tap_stride;
        source = {weights.at(pass * pass_columns, tap), source.rows, source.columns, weights.input_stride,
                  weights.output_stride};
      }
      kernel.pack(source, packed, depth, piece * shape.inputs());
    }
  }

  bool leaves_output_gaps() const override { return true; }
  std::unique_ptr<ConvPlan> plan(const ConvSizes& sizes, ThreadPool& pool) const override;
};

// With enough tiles, each thread takes whole blocks of them. With few, or where pieces share
// them, all are transformed into shared memory first, and the threads then divide the weights too.
class WinogradPlan final : public ConvPlan {
 public:
  INLAY_COLD WinogradPlan(const Winograd& method, const ConvSizes& sizes, ThreadPool& pool)
      : method_(method),
        tiling_(method.form, method.shape, sizes),
        guard_(tiling_, method.shape.inputs(), method.energy),
        direct_{method.kernel,
                method.form,
                tiling_,
                method.shape.inputs(),
                std::min(method.kernel.panel_columns, round_up(method.shape.outputs(), method.kernel.lanes)),
                method.multiply_taps != nullptr},
        pool_(pool),
        in_image_floats_(sizes.axes[height_axis].input * sizes.axes[width_axis].input *
                         method.shape.inputs()),
        out_image_floats_(sizes.output_pixels() / sizes.batch * (method.shape.outputs() + sizes.output_gap)),
        threads_(pool.threads_for(winograd_cycles(method.kernel, method.form, method.shape, tiling_,
                                                  method.multiply_taps != nullptr))),
        tile_floats_(round_up(method.shape.inputs(), method.kernel.lanes)),
        zeros_(method.shape.inputs()),
        first_inputs_(tiling_.first_inputs(tile_floats_)),
        pieces_per_run_(tile_floats_ == method.shape.inputs() && tiling_.columns.spacing() == 1
                            ? tiling_.columns.pieces()
                            : 1),
        run_offsets_(tiling_.piece_offsets(tile_floats_, pieces_per_run_)),
        piece_tiles_(tiling_.piece_offsets(1, 1)) {
    const size_t points = method.form.tile_points();
    const size_t tiles = tiling_.outputs.count();
    const bool heavy_weights =
        method.multiply_taps != nullptr || method.packed_floats() > 8 * block_input_floats;
    const size_t most = heavy_weights ? max_block_tiles
                                      : std::clamp(block_input_floats / (points * tile_floats_),
                                                   min_block_tiles, max_block_tiles);
    blocks_ = ceil_div(tiles, most);
    const bool few_tiles =
        threads_ > 1 && tiles < threads_ * (heavy_weights ? min_block_tiles : min_block_tiles / 4);
    shares_input_ = (few_tiles && method.passes() > 1) || !tiling_.is_one_to_one();
    if (shares_input_) {
      blocks_ = std::max(blocks_, std::min(ceil_div(threads_, method.passes()), ceil_div(tiles, granule_)));
    } else {
      blocks_ = std::max(blocks_, std::min(round_up(blocks_, threads_), ceil_div(tiles, granule_)));
    }
    const size_t block_tiles = ceil_div(ceil_div(tiles, granule_), blocks_) * granule_;
    input_point_stride_ =
        spread_stride((shares_input_ ? tiling_.inputs.count() : block_tiles) * tile_floats_);
    product_point_stride_ = spread_stride(block_tiles * method.pass_columns);
    shared_floats_ = shares_input_
                         ? points * input_point_stride_ + round_up(tiling_.inputs.count(), cache_line_floats)
                         : 0;
    product_floats_ = std::max(points * product_point_stride_, direct_.scratch_floats());
    worker_floats_ = product_floats_ + (shares_input_ ? 0 : points * input_point_stride_);
  }

  size_t scratch_floats() const override { return shared_floats_ + threads_ * worker_floats_; }

  void run(const ConvBuffers& buffers) const override {
    const auto products_of = [&](size_t worker) {
      return buffers.scratch + shared_floats_ + worker * worker_floats_;
    };
    if (!shares_input_) {
      pool_.for_each(blocks_, threads_, [&](size_t block, size_t worker) {
        float* inputs = products_of(worker) + product_floats_;
        float energies[max_block_tiles];
        transform_inputs(buffers.in, first_tile(block), first_tile(block + 1), inputs, energies);
        finish_block(buffers, block, 0, method_.passes(), inputs, energies, products_of(worker));
      });
      return;
    }
    float* const energies = buffers.scratch + method_.form.tile_points() * input_point_stride_;
    pool_.for_ranges(tiling_.inputs.count(), threads_, [&](size_t begin, size_t end, size_t /*worker*/) {
      transform_inputs(buffers.in, begin, end, buffers.scratch + begin * tile_floats_, energies + begin);
    });
    pool_.for_each(method_.passes() * blocks_, threads_, [&](size_t index, size_t worker) {
      const size_t block = index % blocks_;
      const size_t pass = index / blocks_;
      finish_block(buffers, block, pass, pass + 1, buffers.scratch, energies, products_of(worker));
    });
  }

 private:
  size_t first_tile(size_t block) const {
    const size_t tiles = tiling_.outputs.count();
    return std::min(tiles, part_start(ceil_div(tiles, granule_), blocks_, block) * granule_);
  }

  void transform_inputs(const float* in, size_t begin, size_t end, float* to, float* energies) const {
    tiling_.inputs.walk(begin, end - begin, [&](size_t index, size_t image, size_t row, size_t column) {
      ptrdiff_t rows[max_axis_points];
      ptrdiff_t columns[max_axis_points];
      tiling_.rows.input_offsets(tiling_.rows.start_of(row), rows);
      tiling_.columns.input_offsets(tiling_.columns.start_of(column), columns);
      const float* const start = in + image * in_image_floats_;
      const float* const zeros = zeros_.data();
      const float* pixels[WinogradForm::max_tile_points];
      const float** pixel = pixels;
      for (size_t y = 0; y < tiling_.rows.points; ++y) {
        for (size_t x = 0; x < tiling_.columns.points; ++x) {
          *pixel++ = rows[y] < 0 || columns[x] < 0 ? zeros : start + rows[y] + columns[x];
        }
      }
      energies[index] = method_.form.transform_input(pixels, method_.shape.inputs(),
                                                     to + index * tile_floats_, input_point_stride_);
    });
  }

  void finish_block(const ConvBuffers& buffers, size_t block, size_t first_pass, size_t end_pass,
                    const float* inputs, const float* energies, float* products) const {
    const size_t count = first_tile(block + 1) - first_tile(block);
    OutputTile tiles[max_block_tiles];
    // Those that the guard refuses. In `tiles` they are left without rows.
    OutputTile refused[max_block_tiles];
    TilePlace refused_places[max_block_tiles];
    size_t refusals = 0;
    tiling_.outputs.walk(first_tile(block), count, [&](size_t index, size_t image, size_t y, size_t x) {
      const size_t row = tiling_.rows.start_of(y);
      const size_t column = tiling_.columns.start_of(x);
      const size_t offset =
          image * out_image_floats_ + row * tiling_.rows.out_stride + column * tiling_.columns.out_stride;
      tiles[index] = {to_signed(offset), tiling_.rows.outputs_from(row),
                      tiling_.columns.outputs_from(column)};
      const size_t first_input =
          (image * tiling_.inputs.rows + y * tiling_.rows.filter.stride) * tiling_.inputs.columns + x;
      float energy = 0;
      for (const ptrdiff_t piece : piece_tiles_)
        energy += energies[shares_input_ ? first_input + to_size(piece) : index];
      const TilePlace place{buffers.in + image * in_image_floats_, y, x};
      if (guard_.admits(place, energy)) return;
      refused_places[refusals] = place;
      refused[refusals++] = tiles[index];
      tiles[index].rows = 0;
    });
    const auto outputs_of = [&](std::span<const OutputTile> some, size_t begin, size_t end) {
      const size_t channel = begin * method_.pass_columns;
      return OutputTiles{some,
                         to_signed(tiling_.rows.out_stride * tiling_.rows.spacing()),
                         to_signed(tiling_.columns.out_stride * tiling_.columns.spacing()),
                         std::min(end * method_.pass_columns, method_.shape.outputs()) - channel,
                         buffers.out + channel,
                         buffers.epilogue.from_channel(channel)};
    };
    RowBlock rows;
    first_inputs_.fill(rows, shares_input_ ? first_tile(block) : 0, count);
    const Runs runs{pieces_per_run_ * method_.shape.inputs(), run_offsets_.size(), run_offsets_.data()};
    for (size_t pass = first_pass; pass < end_pass && refusals < count; ++pass) {
      const size_t width = round_up(method_.columns_of(pass), method_.kernel.lanes);
      for (size_t tile = 0; tile < count; ++tile) rows.out[tile] = to_signed(tile * width);
      GemmOperands product{inputs, runs, buffers.packed + method_.weights_of(pass), width, {products}};
      multiply(product, rows);
      method_.form.transform_outputs(products, width, product_point_stride_,
                                     outputs_of({tiles, count}, pass, pass + 1));
    }
    for (size_t pass = first_pass; pass < end_pass && refusals > 0; ++pass) {
      direct_.run({refused_places, refusals}, buffers.packed + method_.weights_of(pass),
                  outputs_of({refused, refusals}, pass, pass + 1), products);
    }
    if (!buffers.epilogue.function) return;
    apply_function(outputs_of({tiles, count}, first_pass, end_pass));
    apply_function(outputs_of({refused, refusals}, first_pass, end_pass));
  }

  // `product` is that of the first point.
  void multiply(GemmOperands& product, const RowBlock& rows) const {
    if (method_.multiply_taps != nullptr) {
      return method_.multiply_taps({product.packed_b, method_.depth, product.columns, rows.count,
                                    product.a + rows.in[0], input_point_stride_, product.out.values,
                                    product_point_stride_});
    }
    for (size_t point = 0; point < method_.form.tile_points(); ++point) {
      product.next_b = product.packed_b + method_.depth * product.columns;
      method_.kernel.multiply(product, rows);
      product.a += input_point_stride_;
      product.packed_b = product.next_b;
      product.out.values += product_point_stride_;
    }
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
  size_t granule_ = method_.multiply_taps != nullptr ? TapProducts::tiles_together : 2;
  Tiling tiling_;
  WinogradGuard guard_;
  DirectTiles direct_;
  ThreadPool& pool_;
  size_t in_image_floats_;
  size_t out_image_floats_;
  size_t threads_;
  size_t tile_floats_;
  std::vector<float> zeros_;
  RowMap first_inputs_;
  size_t pieces_per_run_;
  std::vector<ptrdiff_t> run_offsets_;
  std::vector<ptrdiff_t> piece_tiles_;  // from the first input tile of an output tile
  size_t blocks_ = 0;
  bool shares_input_ = false;
  size_t input_point_stride_ = 0;
  size_t product_point_stride_ = 0;
  size_t shared_floats_ = 0;
  size_t product_floats_ = 0;
  size_t worker_floats_ = 0;
};

INLAY_COLD std::unique_ptr<ConvPlan> Winograd::plan(const ConvSizes& sizes, ThreadPool& pool) const {
  return std::make_unique<WinogradPlan>(*this, sizes, pool);
}

}  // namespace

INLAY_COLD std::unique_ptr<ConvMethod> make_winograd_if_faster(Isa isa, const FilterShape& shape,
                                                               const ConvSizes& typical,
                                                               size_t rival_cycles) {
  const GemmKernel& kernel = gemm_kernel(isa);
  constexpr size_t min_channels = 8;
  if (shape.transposed || shape.groups != 1 || std::min(shape.inputs(), shape.outputs()) < min_channels ||
      typical.output_pixels() == 0)
    return nullptr;
  // It takes more memory and rounds worse, so it has to win clearly.
  size_t best_cycles = rival_cycles - rival_cycles / 5;
  const WinogradForm* best = nullptr;
  bool best_keeps_taps = false;
  for (const WinogradForm& form : winograd_forms(isa)) {
    const Tiling tiling(form, shape, typical);
    if (!tiling.is_possible()) continue;
    for (const bool keeps_taps : {false, true}) {
      if (keeps_taps && (tap_products_kernel(isa) == nullptr || !can_keep_taps(form, shape, tiling)))
        continue;
      const size_t cycles = winograd_cycles(kernel, form, shape, tiling, keeps_taps);
      if (cycles < best_cycles) {
        best_cycles = cycles;
        best = &form;
        best_keeps_taps = keeps_taps;
      }
    }
  }
  return best == nullptr ? nullptr : std::make_unique<Winograd>(isa, *best, shape, best_keeps_taps);
}

}  // namespace inlay::detail::cpu

// A tile of A is rows at one stride. So the padded image is split into a plane for each position within the
// filter's stride, and a plane's pixels are numbered straight through, line after line. Each tap then reads
// one plane at a fixed distance from the output's number. The numbers past the end of an output line are
// computed too, and dropped. If the channels do not fill whole steps, a plane's pixel holds all that one row
// of the filter reads instead, and the filter is then one tap wide.

#include "kernels/cpu/conv/matrix_conv.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include <inlay/detail/support/config.hpp>

#include "kernels/cpu/common/prefetch.hpp"
#include "kernels/cpu/conv/bf16_rows.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr size_t tile_rows = MatrixUnit::tallest;
constexpr size_t tile_columns = Bf16RowKernels::channels;
constexpr size_t narrow_bytes = 2;
constexpr size_t sums_stride = DenseTile::most_vectors * cache_line_floats;

// How many more pixels a plane has along an axis than the output.
size_t overhang(const FilterAxis& axis) { return (axis.span() - 1) / axis.stride; }

bool joins_taps(const FilterShape& shape) { return shape.inputs() % tile_columns != 0; }

// The numbers in a pixel of a plane.
size_t plane_channels(const FilterShape& shape) {
  return round_up(shape.inputs() * (joins_taps(shape) ? shape.axes[width_axis].taps : 1), tile_columns);
}

// The rows of a tile, on their way to the output.
class TileBacklog final : public Backlog {
 public:
  TileBacklog(const Bf16RowKernels& kernels, const Bf16Results& results, float* sums)
      : finish_(kernels.finish_for(results)), results_(results), sums_(sums) {}

  void take(const size_t* places, Range rows, size_t channel) {
    places_ = places;
    channel_ = channel;
    await(rows.begin, rows.end);
  }

 private:
  void finish_rows(size_t first, size_t end) override {
    finish_(sums_ + first * sums_stride, {places_ + first, end - first}, channel_, results_);
  }

  Bf16RowKernels::Finish finish_;
  const Bf16Results& results_;
  float* sums_;
  const size_t* places_ = nullptr;
  size_t channel_ = 0;
};

struct MatrixConv final : ConvMethod {
  const GemmKernel& kernel;
  const Bf16RowKernels& rows;
  FilterShape shape;
  FilterAxis across = joins_taps(shape) ? FilterAxis() : shape.axes[width_axis];  // the planes
  size_t channels = plane_channels(shape);
  size_t taps = shape.axes[height_axis].taps * across.taps;
  size_t depth = taps * channels;
  size_t panel_floats = kernel.packed_floats(depth, tile_columns);
  size_t panels = shape.outputs() / tile_columns;

  MatrixConv(Isa isa, const GemmKernel& narrow, const FilterShape& filter)
      : kernel(narrow), rows(*bf16_row_kernels(isa)), shape(filter) {}

  std::string name() const override { return std::string("shifted gemm") + kernel.remark(); }
  INLAY_COLD std::string layout() const override { return "shifted " + kernel.layout() + shape.layout(); }
  size_t packed_floats() const override { return panels * panel_floats; }
  bool leaves_output_gaps() const override { return true; }

  INLAY_COLD void pack(const FilterWeights& weights, float* packed, ThreadPool& pool) const override {
    pool.for_each(panels, pool.threads_for(packed_floats()), [&](size_t panel, size_t /*worker*/) {
      const size_t joined = shape.taps() / taps;
      if (joins_taps(shape)) std::fill_n(packed + panel * panel_floats, panel_floats, 0.0F);
      for (size_t tap = 0; tap < shape.taps(); ++tap) {
        kernel.pack({weights.at(panel * tile_columns, tap), shape.inputs(), tile_columns,
                     weights.input_stride, weights.output_stride},
                    packed + panel * panel_floats, depth,
                    tap / joined * channels + tap % joined * shape.inputs());
      }
    });
  }

  std::unique_ptr<ConvPlan> plan(const ConvSizes& sizes, ThreadPool& pool) const override;
};

// A task is a band of one image's numbers, for some of the panels.
class MatrixConvPlan final : public ConvPlan {
 public:
  INLAY_COLD MatrixConvPlan(const MatrixConv& method, const ConvSizes& sizes, ThreadPool& pool)
      : method_(method),
        pool_(pool),
        down_(method.shape.axes[height_axis]),
        across_(method.across),
        height_(sizes.axes[height_axis]),
        width_(sizes.axes[width_axis]),
        batch_(sizes.batch),
        narrow_(sizes.narrow),
        pixel_bytes_(method.channels * narrow_bytes),
        out_stride_(method.shape.outputs() + sizes.output_gap) {
    const auto is_plain = [](const FilterAxis& filter, const ImageAxis& image) {
      return filter.taps == 1 && filter.stride == 1 && image.before == 0 && image.input == image.output;
    };
    if (is_plain(down_, height_) && is_plain(method.shape.axes[width_axis], width_)) {
      width_ = {sizes.output_pixels(), sizes.output_pixels()};
      height_ = {};
      batch_ = 1;
      reads_in_place_ = narrow_.input && width_.output >= tile_rows;
    }
    pitch_ = width_.output + overhang(across_);
    numbers_ = (height_.output - 1) * pitch_ + width_.output;
    reach_ = overhang(down_) * pitch_ + overhang(across_);
    threads_ = pool.threads_for(
        method.kernel.cycles(sizes.output_pixels(), method.depth, method.shape.outputs()) / 2);
    cut_tasks();
    for (size_t tap = 0; tap < method.taps; ++tap) {
      const size_t y = tap / across_.taps * down_.dilation;
      const size_t x = tap % across_.taps * across_.dilation;
      const Phase phase{y % down_.stride, x % across_.stride};
      const auto plane = to_size(std::find(phases_.begin(), phases_.end(), phase) - phases_.begin());
      if (plane == phases_.size()) phases_.push_back(phase);
      runs_.push_back((plane * plane_pixels() + y / down_.stride * pitch_ + x / across_.stride) *
                      pixel_bytes_);
    }
  }

  size_t scratch_floats() const override { return threads_ * worker_floats(); }

  void run(const ConvBuffers& buffers) const override {
    const auto bytes = [](bool is_narrow) { return is_narrow ? narrow_bytes : sizeof(float); };
    const Bf16Results results{
        {reinterpret_cast<std::byte*>(buffers.out.values), bytes(narrow_.output)},
        {reinterpret_cast<const std::byte*>(buffers.out.residual), bytes(narrow_.residual)},
        buffers.epilogue};
    const Numbers16Or32<const std::byte> in{reinterpret_cast<const std::byte*>(buffers.in),
                                            bytes(narrow_.input)};
    pool_.for_ranges(batch_ * bands_ * parts_, threads_, [&](size_t begin, size_t end, size_t worker) {
      const MatrixUnit::Use use(*method_.kernel.unit);
      auto* const planes = reinterpret_cast<std::byte*>(buffers.scratch + worker * worker_floats());
      for (size_t task = begin; task < end; ++task) {
        const size_t image = task / parts_ / bands_;
        const Range tiles = part_of(ceil_div(numbers_, tile_rows), bands_, task / parts_ % bands_);
        const Range numbers{tiles.begin * tile_rows, std::min(tiles.end * tile_rows, numbers_)};
        if (!reads_in_place_ && (task == begin || task % parts_ == 0))
          stage(in + image * height_.input * width_.input * method_.shape.inputs(), numbers, planes);
        multiply(reads_in_place_ ? in.data + numbers.begin * pixel_bytes_ : planes, image, numbers,
                 part_of(method_.panels, parts_, task % parts_), buffers.packed,
                 task + 1 == end && parts_ == 1 ? buffers.next_weights : nullptr, results);
      }
    });
  }

 private:
  using Phase = std::pair<size_t, size_t>;

  size_t plane_pixels() const { return band_tiles_ * tile_rows + reach_; }
  size_t worker_floats() const {
    return reads_in_place_ ? 0 : phases_.size() * plane_pixels() * pixel_bytes_ / sizeof(float);
  }
  size_t group_panels() const { return ceil_div(size_t{32} * 1024, method_.panel_floats); }

  // Each band reads all the weights, so bands are long where those do not stay in the second-level cache.
  // Threads share out whichever is larger, inputs or weights, and both if there are few panels.
  void cut_tasks() {
    const size_t band_bytes =
        std::clamp<size_t>(2 * method_.packed_floats() * sizeof(float), 128 << 10, 1280 << 10);
    const size_t planes = std::min(down_.stride, down_.taps) * std::min(across_.stride, across_.taps);
    const size_t tiles = ceil_div(numbers_, tile_rows);
    bands_ =
        ceil_div(tiles, ceil_div(std::max(band_bytes / planes / pixel_bytes_, 4 * reach_) + 1, tile_rows));
    if (batch_ * bands_ < 4 * threads_ && threads_ > 1) {
      const size_t wanted = ceil_div(threads_, batch_);
      const bool by_rows = batch_ * numbers_ >= 2 * method_.shape.outputs();
      bands_ =
          std::min(by_rows ? round_up(bands_, wanted) : std::max(bands_, wanted / method_.panels), tiles);
      parts_ = std::min(ceil_div(wanted, bands_), method_.panels);
    }
    band_tiles_ = ceil_div(tiles, bands_);
  }

  void stage_line(Numbers16Or32<const std::byte> line, Range columns, size_t phase, std::byte* to) const {
    const size_t channels = method_.shape.inputs();
    const FilterAxis& axis = method_.shape.axes[width_axis];
    const ptrdiff_t first =
        (to_signed(columns.begin * axis.stride + phase) - width_.before) * to_signed(channels);
    if (!joins_taps(method_.shape))
      return method_.rows.stage(line + to_size(first), axis.stride * channels, columns.size(), channels, to);
    method_.rows.stage_windows({reinterpret_cast<const float*>(line.data), width_.input * channels, first,
                                axis.stride * channels, axis.taps * channels},
                               columns.size(), to);
  }

  void stage(Numbers16Or32<const std::byte> image, Range numbers, std::byte* planes) const {
    for (const auto& [down, across] : phases_) {
      // The columns of the plane that lie in the image.
      const auto columns_before = [&, first = to_signed(across) - width_.before](size_t column) {
        return std::min(ceil_div(to_size(std::max<ptrdiff_t>(to_signed(column) - first, 0)), across_.stride),
                        pitch_);
      };
      const Range inside = joins_taps(method_.shape) ? Range{0, pitch_}
                                                     : Range{columns_before(0), columns_before(width_.input)};
      std::byte* to = planes;
      size_t x = numbers.begin % pitch_;
      for (size_t line = numbers.begin / pitch_, left = numbers.size() + reach_; left > 0; ++line, x = 0) {
        // Lines above the image wrap around, and so fail the same test as those below it.
        const size_t y = line * down_.stride + down - to_size(height_.before);
        const size_t end = std::min(x + left, pitch_);
        const size_t first = y < height_.input ? std::clamp(inside.begin, x, end) : end;
        const size_t last = std::clamp(inside.end, first, end);
        std::memset(to, 0, (first - x) * pixel_bytes_);
        if (first < last)
          stage_line(image + y * width_.input * method_.shape.inputs(), {first, last}, across,
                     to + (first - x) * pixel_bytes_);
        std::memset(to + (last - x) * pixel_bytes_, 0, (end - last) * pixel_bytes_);
        to += (end - x) * pixel_bytes_;
        left -= end - x;
      }
      planes += plane_pixels() * pixel_bytes_;
    }
  }

  // Where the results of some numbers go.
  void find_places(size_t image, Range numbers, size_t* places) const {
    size_t x = numbers.begin % pitch_;
    size_t place =
        ((image * height_.output + numbers.begin / pitch_) * width_.output + std::min(x, width_.output)) *
        out_stride_;
    for (size_t left = numbers.size(); left > 0; x = 0) {
      const size_t in_line = std::min(left, pitch_ - x);
      const size_t outputs = std::min(in_line, width_.output - std::min(x, width_.output));
      for (size_t i = 0; i < outputs; ++i, place += out_stride_) places[i] = place;
      places = std::fill_n(places + outputs, in_line - outputs, Bf16RowKernels::dropped);
      left -= in_line;
    }
  }

  // Panels go in groups. While one is used from the second-level cache, the next comes from memory.
  void multiply(const std::byte* planes, size_t image, Range numbers, Range panels, const float* packed,
                const float* next_weights, const Bf16Results& results) const {
    alignas(cache_line_bytes) float sums[tile_rows * sums_stride];
    size_t two_tiles[2][tile_rows];
    size_t* places = two_tiles[0];
    TileBacklog backlog(method_.rows, results, sums);
    DenseTile tile{.a_stride = pixel_bytes_ / word_bytes,
                   .words = method_.depth / 2,
                   .vectors = 2,
                   .sums = sums,
                   .runs = runs_.data(),
                   .run_words = pixel_bytes_ / word_bytes,
                   .backlog = &backlog};
    const size_t tiles = ceil_div(numbers.size(), tile_rows);
    auto touched = results.residual;
    if (touched.data == nullptr) touched = {results.values.data, results.values.bytes};
    for (size_t first = panels.begin, end = 0; first < panels.end; first = end) {
      end = std::min(first + group_panels(), panels.end);
      const float* const next = end < panels.end ? packed + end * method_.panel_floats : next_weights;
      tile.ahead = reinterpret_cast<std::uintptr_t>(next);
      tile.ahead_step = next != nullptr ? ceil_div(tile_columns * word_bytes, tiles) : 0;
      for (size_t number = numbers.begin; number < numbers.end; number += tile_rows) {
        const size_t count = std::min(tile_rows, numbers.end - number);
        // The unit reads whole tiles, which must not pass the end of a tensor.
        const size_t skipped = reads_in_place_ ? round_up(count, tile_rows / 2) - count : 0;
        places = two_tiles[places == two_tiles[0] ? 1 : 0];  // The backlog has the other.
        find_places(image, {number, number + count}, places + skipped);
        tile.a = planes + (to_signed(number - numbers.begin) - to_signed(skipped)) * to_signed(pixel_bytes_);
        tile.rows = skipped + count;
        // With no weights to fetch, it is the turn of the next tile's residual, or else its output.
        if (first == 0 && next == nullptr && end == method_.panels &&
            places[skipped] != Bf16RowKernels::dropped) {
          tile.ahead = reinterpret_cast<std::uintptr_t>(touched.data) +
                       (places[skipped] + tile_rows * out_stride_) * touched.bytes;
          tile.ahead_step = ceil_div(tile_rows * out_stride_ * touched.bytes, tile.words * (end - first));
        }
        for (size_t panel = first; panel < end; ++panel) {
          tile.b = packed + panel * method_.panel_floats;
          if (tiles == 1) {  // A lone tile waits on memory anyway, and does best to ask for its own weights.
            tile.ahead = reinterpret_cast<std::uintptr_t>(tile.b) + prefetch_bytes;
            tile.ahead_step = tile_columns * word_bytes;
          }
          method_.kernel.unit->multiply(tile);
          tile.ahead += tile.words * tile.ahead_step;
          backlog.take(places, {skipped, tile.rows}, panel * tile_columns);
          method_.kernel.unit->finish_or_defer(tile);
        }
      }
    }
    backlog.finish();
  }

  const MatrixConv& method_;
  ThreadPool& pool_;
  FilterAxis down_;
  FilterAxis across_;
  ImageAxis height_;
  ImageAxis width_;
  size_t batch_;
  ConvSizes::Narrow narrow_;
  size_t pixel_bytes_;
  size_t out_stride_;
  bool reads_in_place_ = false;
  size_t pitch_ = 1;    // the numbers in a line
  size_t numbers_ = 0;  // in an image, up to its last output
  size_t reach_ = 0;    // from an output's number to that of its last input
  size_t threads_ = 1;
  size_t bands_ = 1;
  size_t parts_ = 1;
  size_t band_tiles_ = 1;
  std::vector<Phase> phases_;
  std::vector<size_t> runs_;
};

INLAY_COLD std::unique_ptr<ConvPlan> MatrixConv::plan(const ConvSizes& sizes, ThreadPool& pool) const {
  return std::make_unique<MatrixConvPlan>(*this, sizes, pool);
}

}  // namespace

INLAY_COLD bool suits_matrix_conv(const GemmKernel& kernel, const FilterShape& shape,
                                  const ConvSizes& typical) {
  const FilterAxis& down = shape.axes[height_axis];
  const FilterAxis& across = shape.axes[width_axis];
  // Joining pays where several rows of the filter share the copy, and few zeros fill it up.
  const bool suits_width = joins_taps(shape)
                               ? across.dilation == 1 && down.taps > down.stride &&
                                     5 * plane_channels(shape) <= 8 * across.taps * shape.inputs()
                               : overhang(across) <= std::max<size_t>(typical.axes[width_axis].output / 3, 2);
  return kernel.unit != nullptr && kernel.unit->walks_runs && !shape.transposed && shape.groups == 1 &&
         shape.outputs() % tile_columns == 0 && shape.outputs() > 0 && suits_width;
}

INLAY_COLD std::unique_ptr<ConvMethod> make_matrix_conv(Isa isa, const GemmKernel& kernel,
                                                        const FilterShape& shape) {
  return std::make_unique<MatrixConv>(isa, kernel, shape);
}

}  // namespace inlay::detail::cpu

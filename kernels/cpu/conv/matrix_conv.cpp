// A tile of A is rows at one stride. So the padded image is split into a plane for each position within the
// filter's stride, and a plane's pixels are numbered straight through, line after line. Each tap then reads
// one plane at a fixed distance from the output's number. The numbers past the end of an output line are
// computed too, and dropped.

#include "kernels/cpu/conv/matrix_conv.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include <inlay/detail/support/config.hpp>

#include "kernels/cpu/conv/bf16_rows.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr size_t tile_rows = MatrixUnit::tallest;
constexpr size_t tile_columns = Bf16RowKernels::channels;
constexpr size_t narrow_bytes = 2;

// How many more pixels a plane has along an axis than the output.
size_t overhang(const FilterAxis& axis) { return (axis.span() - 1) / axis.stride; }

struct MatrixConv final : ConvMethod {
  const GemmKernel& kernel;
  const Bf16RowKernels& rows;
  FilterShape shape;
  size_t depth = shape.taps() * shape.inputs();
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
      for (size_t tap = 0; tap < shape.taps(); ++tap) {
        kernel.pack({weights.at(panel * tile_columns, tap), shape.inputs(), tile_columns,
                     weights.input_stride, weights.output_stride},
                    packed + panel * panel_floats, depth, tap * shape.inputs());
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
        across_(method.shape.axes[width_axis]),
        height_(sizes.axes[height_axis]),
        width_(sizes.axes[width_axis]),
        batch_(sizes.batch),
        narrow_(sizes.narrow),
        pixel_bytes_(method.shape.inputs() * narrow_bytes),
        out_stride_(method.shape.outputs() + sizes.output_gap) {
    const auto is_plain = [](const FilterAxis& filter, const ImageAxis& image) {
      return filter.taps == 1 && filter.stride == 1 && image.before == 0 && image.input == image.output;
    };
    if (is_plain(down_, height_) && is_plain(across_, width_)) {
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
    for (size_t tap = 0; tap < method.shape.taps(); ++tap) {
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
                 part_of(method_.panels, parts_, task % parts_), buffers.packed, results);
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
    const size_t band_bytes = method_.packed_floats() > 64 * 1024 ? 512 << 10 : 128 << 10;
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

  void stage(Numbers16Or32<const std::byte> image, Range numbers, std::byte* planes) const {
    const size_t channels = method_.shape.inputs();
    for (const auto& [down, across] : phases_) {
      // The columns of the plane that lie in the image.
      const auto columns_before = [&, first = to_signed(across) - width_.before](size_t column) {
        return std::min(ceil_div(to_size(std::max<ptrdiff_t>(to_signed(column) - first, 0)), across_.stride),
                        pitch_);
      };
      const Range inside{columns_before(0), columns_before(width_.input)};
      std::byte* to = planes;
      size_t x = numbers.begin % pitch_;
      for (size_t line = numbers.begin / pitch_, left = numbers.size() + reach_; left > 0; ++line, x = 0) {
        // Lines above the image wrap around, and so fail the same test as those below it.
        const size_t y = line * down_.stride + down - to_size(height_.before);
        const size_t end = std::min(x + left, pitch_);
        const size_t first = y < height_.input ? std::clamp(inside.begin, x, end) : end;
        const size_t last = std::clamp(inside.end, first, end);
        std::memset(to, 0, (first - x) * pixel_bytes_);
        if (first < last) {
          method_.rows.stage(
              image +
                  (y * width_.input + first * across_.stride + across - to_size(width_.before)) * channels,
              across_.stride * channels, last - first, channels, to + (first - x) * pixel_bytes_);
        }
        std::memset(to + (last - x) * pixel_bytes_, 0, (end - last) * pixel_bytes_);
        to += (end - x) * pixel_bytes_;
        left -= end - x;
      }
      planes += plane_pixels() * pixel_bytes_;
    }
  }

  // Lists the outputs among some numbers, in a tile that starts `skipped` rows before them.
  size_t list_outputs(size_t image, Range numbers, size_t skipped, TileRows* rows) const {
    size_t count = 0;
    for (size_t line = numbers.begin / pitch_; line * pitch_ < numbers.end; ++line) {
      const size_t first = std::max(line * pitch_, numbers.begin);
      const size_t end = std::min(line * pitch_ + width_.output, numbers.end);
      const size_t pixel = (image * height_.output + line) * width_.output + first - line * pitch_;
      if (first < end) rows[count++] = {skipped + first - numbers.begin, end - first, pixel * out_stride_};
    }
    return count;
  }

  // Panels go in groups. While one is used from the second-level cache, the next comes from memory.
  void multiply(const std::byte* planes, size_t image, Range numbers, Range panels, const float* packed,
                const Bf16Results& results) const {
    alignas(cache_line_bytes) float sums[tile_rows * DenseTile::most_vectors * cache_line_floats];
    DenseTile tile{.a_stride = pixel_bytes_ / word_bytes,
                   .words = method_.depth / 2,
                   .vectors = 2,
                   .sums = sums,
                   .runs = runs_.data(),
                   .run_words = pixel_bytes_ / word_bytes};
    const size_t tiles = ceil_div(numbers.size(), tile_rows);
    auto touched = results.residual;
    if (touched.data == nullptr) touched = {results.values.data, results.values.bytes};
    for (size_t first = panels.begin, end = 0; first < panels.end; first = end) {
      end = std::min(first + group_panels(), panels.end);
      tile.ahead = reinterpret_cast<std::uintptr_t>(packed + end * method_.panel_floats);
      tile.ahead_step = end < panels.end ? ceil_div(tile_columns * word_bytes, tiles) : 0;
      for (size_t number = numbers.begin; number < numbers.end; number += tile_rows) {
        const size_t count = std::min(tile_rows, numbers.end - number);
        // The unit reads whole tiles, which must not pass the end of a tensor.
        const size_t skipped = reads_in_place_ ? round_up(count, tile_rows / 2) - count : 0;
        TileRows rows[tile_rows];
        const size_t listed = list_outputs(image, {number, number + count}, skipped, rows);
        tile.a = planes + (to_signed(number - numbers.begin) - to_signed(skipped)) * to_signed(pixel_bytes_);
        tile.rows = skipped + count;
        // With no weights to fetch, it is the turn of the next tile's residual, or else its output.
        if (first == 0 && end == method_.panels && listed > 0) {
          tile.ahead = reinterpret_cast<std::uintptr_t>(touched.data) +
                       (rows[0].out + tile_rows * out_stride_) * touched.bytes;
          tile.ahead_step = ceil_div(tile_rows * out_stride_ * touched.bytes, tile.words * (end - first));
        }
        for (size_t panel = first; panel < end && listed > 0; ++panel) {
          tile.b = packed + panel * method_.panel_floats;
          method_.kernel.unit->multiply(tile);
          tile.ahead += tile.words * tile.ahead_step;
          method_.rows.finish(sums, {rows, listed}, out_stride_, panel * tile_columns, results);
        }
      }
    }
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
  const size_t width = typical.axes[width_axis].output;
  return kernel.unit != nullptr && kernel.unit->walks_runs && !shape.transposed && shape.groups == 1 &&
         shape.inputs() % tile_columns == 0 && shape.outputs() % tile_columns == 0 && shape.outputs() > 0 &&
         overhang(shape.axes[width_axis]) <= std::max<size_t>(width / 3, 2);
}

INLAY_COLD std::unique_ptr<ConvMethod> make_matrix_conv(Isa isa, const GemmKernel& kernel,
                                                        const FilterShape& shape) {
  return std::make_unique<MatrixConv>(isa, kernel, shape);
}

}  // namespace inlay::detail::cpu

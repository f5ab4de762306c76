// A task is a band of rows of one image, for a slice of its channels. It goes down the band in steps: the new
// input rows are copied or computed into a ring per block of channels, convolved, and projected or pooled.

#include "kernels/cpu/depthwise/depthwise.hpp"

#include <algorithm>

#include <inlay/detail/support/config.hpp>

namespace inlay::detail::cpu {
namespace {

constexpr size_t max_step_rows = 32;
constexpr size_t step_floats = 64 * 1024;
constexpr size_t resident_weight_floats = 32 * 1024;

// Whether a pool whose windows take rows in pairs takes columns so too, and leaves out an odd last one.
bool takes_largest_of_squares(const Pooling& pooling, size_t height, size_t width) {
  const std::vector<PoolSpan>& spans = pooling.width.spans;
  for (size_t x = 0; x < spans.size(); ++x) {
    if (spans[x].cells != 2 || spans[x].first != 2 * x * pooling.channels) return false;
  }
  return !pooling.average && pooling.width.step == pooling.channels && spans.size() == width / 2 &&
         pooling.height.spans.size() == height / 2;
}

}  // namespace

class DepthwiseConv::Plan final : public ConvPlan {
 public:
  INLAY_COLD Plan(const DepthwiseConv& method, const std::optional<Expansion>& expansion,
                  const ConvSizes& sizes, const std::optional<Projection>& projection,
                  std::optional<Pooling> pooling, ThreadPool& pool)
      : method_(method),
        pool_(pool),
        projection_(projection),
        pooling_(std::move(pooling)),
        row_unit_(pooling_ ? 2 : 1),
        filter_(method.shape_.axes[height_axis]),
        batch_(sizes.batch),
        height_(sizes.axes[height_axis]),
        width_(sizes.axes[width_axis]),
        channels_(method.shape_.outputs()),
        block_(method.gemm_.panel_columns),
        pitch_(method.kernel_.pitch_for(channels_)),
        blocks_(ceil_div(channels_, block_)) {
    size_t weights_per_channel = 0;
    size_t cycles =
        sizes.output_pixels() * ceil_div(channels_, method.gemm_.lanes) * (method.shape_.taps() + 4);
    // An empty image may still have outputs, from its padding alone.
    if (expansion && expansion->sizes.output_pixels() > 0) {
      expansion_ = *expansion;
      expansion_plan_.emplace(*expansion->method, expansion->sizes, pool);
      weights_per_channel = expansion->method->parts().front().depth;
      cycles += expansion->method->kernel().cycles(expansion->sizes.output_pixels(), weights_per_channel,
                                                   channels_);
    }
    if (projection) {
      weights_per_channel += projection->weights.columns;
      cycles +=
          projection->weights.kernel->cycles(sizes.output_pixels(), channels_, projection->weights.columns);
    }
    reads_in_place_ = method.kernel_3x3_ != nullptr && !expansion && method.shape_.group_outputs == 1 &&
                      width_.input * channels_ >= method.gemm_.lanes;
    tiles_can_pool_ = pooling_ && method.kernel_3x3_ != nullptr && filter_.stride == 1 &&
                      takes_largest_of_squares(*pooling_, height_.output, width_.output);
    threads_ = pool.threads_for(cycles);
    divide_among_threads();
    size_steps(weights_per_channel * channels_ <= resident_weight_floats);
    lay_out_scratch();
  }

  size_t scratch_floats() const override { return shared_floats_ + threads_ * worker_floats_; }

  void run(const ConvBuffers& buffers) const override {
    GemmOperands expansion;
    if (expansion_plan_) {
      expansion = expansion_plan_->start(
          {buffers.in, expansion_.packed, {buffers.scratch}, expansion_.epilogue, buffers.scratch});
    }
    pool_.for_each(batch_ * bands_ * slices_, threads_, [&](size_t index, size_t worker) {
      const Range blocks = part_of(blocks_, slices_, index % slices_);
      run_task({buffers,
                expansion,
                index / slices_ / bands_,
                {blocks.begin * block_, std::min(blocks.end * block_, channels_)},
                buffers.scratch + shared_floats_ + worker * worker_floats_},
               band_of(index / slices_ % bands_));
    });
    if (!finishes_afterwards()) return;
    if (pooling_) {
      const size_t image_floats = height_.output * width_.output * channels_;
      const size_t units = ceil_div(height_.output, row_unit_);
      pool_.for_each(batch_ * units, threads_, [&](size_t index, size_t /*worker*/) {
        pool_rows(buffers.scratch + padded_floats_ + index / units * image_floats, 0, index / units,
                  {index % units, index % units + 1}, buffers.out.values);
      });
    } else {
      late_projection_.run(
          projection_->weights.product(buffers.scratch + padded_floats_, buffers.out, projection_->epilogue),
          pool_);
    }
  }

 private:
  struct Task {
    const ConvBuffers& buffers;
    const GemmOperands& expansion;
    size_t image;
    Range channels;
    float* rings;
  };

  bool has_last_part() const { return projection_ || pooling_; }
  bool finishes_afterwards() const { return has_last_part() && slices_ > 1; }

  Range band_of(size_t index) const {
    const Range units = part_of(ceil_div(height_.output, row_unit_), bands_, index);
    return {std::min(units.begin * row_unit_, height_.output),
            std::min(units.end * row_unit_, height_.output)};
  }

  // Bands repeat the rows that they share, and each reads all the weights. Where that would cost too much,
  // threads take slices of the channels, and a projection or a pool has to wait for all of them.
  void divide_among_threads() {
    if (threads_ == 1 || batch_ % threads_ == 0 || batch_ >= 4 * threads_) return;
    const size_t shared_rows = ceil_div(filter_.span() - 1, filter_.stride);
    const size_t min_band_rows = std::max<size_t>(expansion_plan_ ? 3 * shared_rows : shared_rows + 1, 1);
    const size_t most_bands = std::max<size_t>(height_.output / min_band_rows, 1);
    if (most_bands >= threads_) {
      bands_ = most_bands >= 4 * threads_ ? 2 * threads_ : threads_;
    } else {
      slices_ = std::min(blocks_, 2 * threads_);
      bands_ = std::min(height_.output, ceil_div(threads_, slices_));
    }
  }

  void size_steps(bool weights_stay_in_cache) {
    const size_t band_rows = ceil_div(height_.output, bands_ * row_unit_) * row_unit_;
    const size_t new_pixels =
        std::max<size_t>(reads_in_place_ ? width_.output : filter_.stride * width_.input, 1);
    size_t rows = std::min(RowBlock::capacity / new_pixels, max_step_rows);
    if (weights_stay_in_cache) {
      rows =
          std::min(rows, step_floats / ((new_pixels + width_.output) * ceil_div(blocks_, slices_) * pitch_));
    }
    const size_t unit =
        std::max(row_unit_, method_.kernel_3x3_ != nullptr ? method_.kernel_3x3_->tile_rows : 1);
    const size_t steps = ceil_div(band_rows, std::max<size_t>(rows / unit, 1) * unit);
    step_rows_ = std::min(round_up(ceil_div(band_rows, steps), unit), band_rows);
    ring_rows_ =
        std::max<size_t>(std::min((step_rows_ - 1) * filter_.stride + filter_.span(), height_.input), 1);
    // Nothing outlives a band's only step, so blocks that are computed one by one can share a ring.
    const bool one_ring =
        expansion_plan_ && step_rows_ == band_rows && ring_rows_ * width_.input <= RowBlock::capacity;
    rings_ = one_ring ? 1 : ceil_div(blocks_, slices_);
  }

  void lay_out_rings() {
    if (reads_in_place_) {
      pitch_ = channels_;
      row_floats_ = width_.input * pitch_;
      rings_floats_ = round_up(row_floats_, cache_line_floats) + cache_line_floats;
      return;
    }
    const FilterAxis& filter = method_.shape_.axes[width_axis];
    row_floats_ = pitch_ * width_.input;
    if (method_.kernel_3x3_ == nullptr) {
      margin_ = to_size(std::max<ptrdiff_t>(width_.before, 0));
      first_read_ = to_size(to_signed(margin_) - width_.before);
      row_floats_ = pitch_ * std::max(margin_ + width_.input,
                                      first_read_ + (width_.output - 1) * filter.stride + filter.span());
    }
    // An odd number of pixels, so that the rings fall into different cache sets.
    const size_t ring_floats = ((ring_rows_ * row_floats_ / pitch_) | 1) * pitch_;
    ring_stride_ = rings_ == 1 ? 0 : ring_floats;
    rings_floats_ = rings_ * ring_floats + DepthwiseKernel::overrun * filter.stride * pitch_;
  }

  void lay_out_scratch() {
    lay_out_rings();
    worker_floats_ = rings_floats_;
    padded_floats_ = expansion_plan_ ? round_up(expansion_plan_->scratch_floats(), cache_line_floats) : 0;
    shared_floats_ = padded_floats_;
    filtered_stride_ = projection_ && channels_ > cache_line_floats ? spread_stride(channels_) : channels_;
    if (!has_last_part()) return;
    if (!finishes_afterwards()) {
      worker_floats_ += round_up(step_rows_ * width_.output * filtered_stride_, cache_line_floats);
      return;
    }
    const size_t pixels = batch_ * height_.output * width_.output;
    shared_floats_ += round_up(pixels * filtered_stride_, cache_line_floats);
    if (!projection_) return;
    const size_t columns = projection_->weights.columns;
    const GemmKernel& kernel = *projection_->weights.kernel;
    late_projection_ = GemmPlan(kernel, RowMap(pixels, filtered_stride_, columns), channels_, columns,
                                pool_.threads_for(kernel.cycles(pixels, channels_, columns)));
  }

  void run_task(const Task& task, Range band) const {
    if (method_.kernel_3x3_ == nullptr) clear_margins(task);
    size_t filled = 0;
    for (size_t row = band.begin; row < band.end; row += step_rows_) {
      const Range rows{row, std::min(row + step_rows_, band.end)};
      const Range inputs{std::max(filled, clip_to_image(first_input_of(rows.begin))),
                         clip_to_image(first_input_of(rows.end - 1) + to_signed(filter_.span()))};
      run_step(task, inputs, rows);
      filled = inputs.end;
    }
  }

  ptrdiff_t first_input_of(size_t row) const { return to_signed(row * filter_.stride) - height_.before; }
  size_t clip_to_image(ptrdiff_t row) const {
    return to_size(std::clamp<ptrdiff_t>(row, 0, to_signed(height_.input)));
  }
  size_t ring_offset_of(size_t row) const { return row % ring_rows_ * row_floats_; }

  void clear_margins(const Task& task) const {
    const size_t right = (margin_ + width_.input) * pitch_;
    for (size_t ring = 0; ring < rings_; ++ring) {
      float* row = task.rings + ring * ring_stride_;
      for (size_t index = 0; index < ring_rows_; ++index, row += row_floats_) {
        std::fill_n(row, margin_ * pitch_, 0.0F);
        std::fill(row + right, row + row_floats_, 0.0F);
      }
    }
  }

  RowWindow window_of(size_t row) const {
    const ptrdiff_t top = first_input_of(row);
    const auto taps_above = [&](size_t limit) {
      const size_t distance = to_size(std::max<ptrdiff_t>(to_signed(limit) - top, 0));
      return distance >= filter_.span() ? filter_.taps : ceil_div(distance, filter_.dilation);
    };
    const size_t first = taps_above(0);
    const size_t rows = taps_above(height_.input) - first;
    const size_t offset = rows == 0 ? 0 : ring_offset_of(to_size(top + to_signed(first * filter_.dilation)));
    return {offset, first * method_.shape_.axes[width_axis].taps, rows};
  }

  void copy_inputs(const Task& task, Range rows) const {
    const FilterShape& shape = method_.shape_;
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const float* in = image_row(task, row);
      if (reads_in_place_) {
        if (needs_copy(task, row)) std::copy_n(in, row_floats_, task.rings);
        continue;
      }
      float* to = task.rings + ring_offset_of(row) + margin_ * pitch_;
      if (shape.group_outputs == 1) {
        method_.kernel_.split_row(in + task.channels.begin, width_.input, shape.inputs(),
                                  task.channels.size(), to, pitch_, ring_stride_);
        continue;
      }
      for (size_t index = 0; index < task.channels.size(); ++index) {
        const float* from = in + (task.channels.begin + index) / shape.group_outputs;
        float* lane = to + index / block_ * ring_stride_ + index % block_;
        for (size_t x = 0; x < width_.input; ++x) lane[x * pitch_] = from[x * shape.inputs()];
      }
    }
  }

  // Lists some pixels of the expansion, counted from the start of the image, with their places in a ring.
  void list_pixels(const Task& task, size_t first, size_t count, RowBlock& pixels) const {
    expansion_plan_->rows().fill(pixels, task.image * height_.input * width_.input + first, count);
    for (size_t index = 0, row = first / width_.input, x = first % width_.input; index < count;
         ++row, x = 0) {
      const size_t in_row = std::min(count - index, width_.input - x);
      RowBlock::fill_evenly(pixels.out + index, in_row,
                            to_signed(ring_offset_of(row) + (margin_ + x) * pitch_), to_signed(pitch_));
      index += in_row;
    }
  }

  float* ring_of(const Task& task, size_t channel) const {
    return task.rings + (channel - task.channels.begin) / block_ * ring_stride_;
  }

  void expand(const Task& task, size_t channel, const RowBlock& pixels) const {
    const GemmKernel& kernel = expansion_.method->kernel();
    GemmOperands product =
        kernel.column_range(task.expansion, channel, std::min(block_, channels_ - channel));
    product.out = {ring_of(task, channel)};
    kernel.multiply(product, pixels);
  }

  // Brings `inputs` into the rings, but for the pixels left in `pixels`: those are computed block by block,
  // each just before it is convolved.
  void start_inputs(const Task& task, Range inputs, RowBlock& pixels) const {
    pixels.count = 0;
    if (!expansion_plan_) return copy_inputs(task, inputs);
    const size_t count = inputs.size() * width_.input;
    const size_t chunks = ceil_div(count, RowBlock::capacity);
    for (size_t chunk = 0; chunk < chunks; ++chunk) {
      const Range part = part_of(count, chunks, chunk);
      list_pixels(task, inputs.begin * width_.input + part.begin, part.size(), pixels);
      if (chunk + 1 == chunks) return;
      for (size_t channel = task.channels.begin; channel < task.channels.end; channel += block_)
        expand(task, channel, pixels);
    }
  }

  void convolve(const Task& task, Range rows, Range channels, Output out) const {
    RowWindow windows[max_step_rows];
    for (size_t row = rows.begin; row < rows.end; ++row) windows[row - rows.begin] = window_of(row);
    const size_t taps = method_.shape_.taps();
    method_.kernel_.convolve({ring_of(task, channels.begin) + first_read_ * pitch_,
                              pitch_,
                              ring_rows_ * row_floats_,
                              filter_.dilation * row_floats_,
                              {windows, rows.size()},
                              method_.shape_.axes[width_axis],
                              task.buffers.packed + channels.begin * taps,
                              taps,
                              width_.output,
                              channels.size(),
                              out,
                              filtered_stride_,
                              task.buffers.epilogue.from_channel(channels.begin)});
  }

  const float* image_row(const Task& task, size_t row) const {
    return task.buffers.in + (task.image * height_.input + row) * width_.input * method_.shape_.inputs();
  }

  // Whole vectors would be read past the end of the tensor, so its last row is read from a copy.
  bool needs_copy(const Task& task, size_t row) const {
    return channels_ % method_.gemm_.lanes != 0 && task.image + 1 == batch_ && row + 1 == height_.input;
  }

  // Where the 3 x 3 kernel finds the inputs of `rows`, in the image or in the first ring.
  void find_inputs(const Task& task, Range rows, const float** in) const {
    for (size_t index = 0; index < (rows.size() - 1) * filter_.stride + filter_.taps; ++index) {
      // Rows above the image wrap around, and so fail the same test as those below it.
      const size_t row = to_size(first_input_of(rows.begin)) + index;
      if (row >= height_.input) {
        in[index] = nullptr;
      } else if (reads_in_place_) {
        in[index] = needs_copy(task, row) ? task.rings : image_row(task, row);
      } else {
        in[index] = task.rings + ring_offset_of(row);
      }
    }
  }

  void run_step(const Task& task, Range inputs, Range rows) const {
    const ConvBuffers& buffers = task.buffers;
    const size_t first_pixel = (task.image * height_.output + rows.begin) * width_.output;
    const size_t pixels = rows.size() * width_.output;
    const size_t stride = filtered_stride_;
    Output filtered{task.rings + rings_floats_};
    if (!has_last_part()) filtered = buffers.out + first_pixel * stride;
    if (finishes_afterwards()) filtered = {buffers.scratch + padded_floats_ + first_pixel * stride};
    const bool pools_in_tiles = tiles_can_pool_ && !buffers.epilogue.function && !finishes_afterwards();
    if (pools_in_tiles) {
      const size_t row = task.image * (height_.output / 2) + rows.begin / 2;
      filtered = {buffers.out.values + row * (width_.output / 2) * stride};
    }

    RowBlock pending;
    start_inputs(task, inputs, pending);
    const Kernel3x3* const kernel_3x3 = method_.kernel_3x3_;
    const float* in[2 * max_step_rows + 1];
    if (kernel_3x3 != nullptr) find_inputs(task, rows, in);
    const size_t together = reads_in_place_ ? task.channels.size() : block_;
    for (size_t channel = task.channels.begin; channel < task.channels.end; channel += together) {
      if (pending.count > 0) expand(task, channel, pending);
      const Range channels{channel, std::min(channel + together, task.channels.end)};
      if (kernel_3x3 != nullptr) {
        kernel_3x3->convolve({in, reads_in_place_ ? channel : to_size(ring_of(task, channel) - task.rings),
                              pitch_, width_, buffers.packed + channel * method_.shape_.taps(),
                              channels.size(), rows.size(), filtered + channel, stride,
                              buffers.epilogue.from_channel(channel), pools_in_tiles});
      } else {
        convolve(task, rows, channels, filtered + channel);
      }
    }
    if (buffers.epilogue.function) {
      const Epilogue epilogue = buffers.epilogue.from_channel(task.channels.begin);
      const size_t adjacent = task.channels.size() == stride ? pixels : 1;
      for (size_t pixel = 0; pixel < pixels; pixel += adjacent) {
        epilogue.apply_function(filtered.values + pixel * stride + task.channels.begin, adjacent,
                                task.channels.size());
      }
    }
    if (finishes_afterwards() || pools_in_tiles) return;
    if (pooling_) {
      pool_rows(filtered.values, rows.begin, task.image,
                {rows.begin / row_unit_, ceil_div(rows.end, row_unit_)}, buffers.out.values);
    } else if (projection_) {
      const size_t columns = projection_->weights.columns;
      projection_->weights.multiply(filtered.values, pixels, stride, buffers.out + first_pixel * columns,
                                    columns, projection_->epilogue);
    }
  }

  // `filtered` starts at `first_row` of its image. The last row may be in no window.
  void pool_rows(const float* filtered, size_t first_row, size_t image, Range units, float* out) const {
    const std::vector<PoolSpan>& heights = pooling_->height.spans;
    const size_t out_floats = pooling_->width.spans.size() * channels_;
    for (size_t row = units.begin; row < std::min(units.end, heights.size()); ++row) {
      PoolSpan height = heights[row];
      height.first -= first_row * width_.output * channels_;
      method_.resample_.pool(*pooling_, filtered, pooling_->depth.spans[0], height,
                             out + (image * heights.size() + row) * out_floats);
    }
  }

  const DepthwiseConv& method_;
  ThreadPool& pool_;
  Expansion expansion_;
  std::optional<DirectConvPlan> expansion_plan_;
  std::optional<Projection> projection_;
  GemmPlan late_projection_;
  std::optional<Pooling> pooling_;
  size_t row_unit_;  // bands and steps are multiples of this

  FilterAxis filter_;  // down the image
  size_t batch_;
  ImageAxis height_;
  ImageAxis width_;
  size_t channels_;
  size_t block_;
  size_t pitch_;  // of the rings
  size_t blocks_;
  bool reads_in_place_ = false;  // in place of the rings, there is room for one row
  bool tiles_can_pool_ = false;

  size_t threads_ = 1;
  size_t bands_ = 1;
  size_t slices_ = 1;
  size_t step_rows_ = 1;

  size_t rings_ = 1;
  size_t ring_rows_ = 1;
  size_t margin_ = 0;      // pixels of padding at the start of a ring's row
  size_t first_read_ = 0;  // pixels that negative padding skips
  size_t row_floats_ = 0;
  size_t ring_stride_ = 0;
  size_t rings_floats_ = 0;
  size_t filtered_stride_ = 0;  // between pixels on their way out

  // Scratch: the expansion's padded input, all filtered pixels if they are finished afterwards, and then for
  // each worker its rings and one step's filtered pixels.
  size_t padded_floats_ = 0;
  size_t shared_floats_ = 0;
  size_t worker_floats_ = 0;
};

void DepthwiseConv::pack(const FilterWeights& weights, float* packed, ThreadPool& /*pool*/) const {
  const size_t taps = shape_.taps();
  for (size_t channel = 0; channel < shape_.outputs(); channel += gemm_.lanes) {
    const size_t count = std::min(gemm_.lanes, shape_.outputs() - channel);
    gemm_.pack({weights.at(channel, 0), taps, count, weights.tap_stride, weights.output_stride},
               packed + channel * taps, taps, 0);
  }
}

std::unique_ptr<ConvPlan> DepthwiseConv::plan_block(const std::optional<Expansion>& expansion,
                                                    const ConvSizes& sizes,
                                                    const std::optional<Projection>& projection,
                                                    std::optional<Pooling> pooling, ThreadPool& pool) const {
  return std::make_unique<Plan>(*this, expansion, sizes, projection, std::move(pooling), pool);
}

}  // namespace inlay::detail::cpu

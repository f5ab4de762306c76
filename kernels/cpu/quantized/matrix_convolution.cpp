// Convolution as an implicit matrix product: rows are output pixels, and columns output channels.

#include <algorithm>
#include <vector>

#include <inlay/detail/support/config.hpp>

#include "kernels/cpu/quantized/blocked_convolution.hpp"
#include "kernels/cpu/quantized/matrix_filter.hpp"

namespace inlay::detail::cpu {
namespace {

class MatrixConvolution final : public BlockedConvolution {
 public:
  INLAY_COLD MatrixConvolution(const MatrixFilter& layout, const ImageShape& image, ThreadPool& pool,
                               size_t threads)
      : BlockedConvolution(layout.isa(), layout.shape(), image, pool),
        layout_(layout),
        multiplier_(layout.multiplier()),
        element_bytes_(stages_words(multiplier_) ? 2 : 1),
        winograd_(layout.suits_winograd() && winograd_pays()),
        unit_(unit_pays() ? int8_unit(layout.isa()) : nullptr) {
    share_work(pool, threads);
    lay_out_staging();
  }

  std::string_view algorithm() const override {
    constexpr std::string_view names[] = {"int8 GEMM", "int8 GEMM, dot products", "int8 GEMM, clipped",
                                          "int8 GEMM, 16-bit", "int8 GEMM, 16-bit paired"};
    if (unit_ != nullptr) return unit_->remark;
    return winograd_ ? "int8 GEMM, Winograd" : names[static_cast<int>(multiplier_)];
  }

 private:
  struct Scratch {
    size_t staged = 0;
    size_t derived = 0;  // row terms and then row sums; or transformed inputs
    size_t sums = 0;
    size_t dense = 0;
  };
  struct ColumnRange {
    size_t group = 0;
    size_t begin = 0;
    size_t end = 0;
  };

  bool winograd_pays() const {
    constexpr size_t widest = 1024;
    const WinogradBlock whole{image_.axes[height_axis].output, image_.axes[width_axis].output};
    // Transforming the weights costs about as much as three tiles.
    return whole.columns <= widest &&
           (whole.tiles() + 3) * winograd_positions < whole.lines * whole.columns * 8;
  }

  bool unit_pays() const {
    return image_.axes[height_axis].output * image_.axes[width_axis].output >= kernels_.lanes &&
           layout_.suits_unit(image_.output_pixels());
  }

  INLAY_COLD void share_work(const ThreadPool& pool, size_t threads) {
    constexpr size_t staged_budget = size_t{24} << 10;
    const size_t least_rows = unit_ != nullptr ? 256 : 128;  // over which the reading of weights is spread
    constexpr size_t most_rows = 512;
    const size_t rows = image_.output_pixels();
    const size_t columns = filter_.outputs();
    const size_t products_per_cycle = (multiplier_ == Multiplier::dot_products ? 8 : 3) * kernels_.lanes *
                                      (unit_ != nullptr ? unit_->speedup : 1);
    // A few rows cost as much as reading the weights.
    const size_t cycles = (rows + 2) * columns * (layout_.steps() * step_depth + 24) / products_per_cycle;
    threads_ = std::min(threads, pool.threads_for(cycles));

    const size_t pixel_bytes = filter_.inputs() * element_bytes_ * filter_.axes[height_axis].stride *
                               filter_.axes[width_axis].stride;
    const size_t pixels =
        winograd_ ? std::max(2 * least_rows, 2 * image_.axes[width_axis].output)
                  : std::clamp(staged_budget / std::max<size_t>(pixel_bytes, 1), least_rows, most_rows);
    // Threads share out whichever is larger, inputs or weights, and each reads all of the other. With few
    // panels they share out both.
    const bool by_rows = rows >= columns || rows >= 4 * threads_ * pixels;
    const size_t panels = filter_.groups * ceil_div(filter_.group_outputs, kernels_.panel_columns);
    cut_blocks(pixels, by_rows ? threads_ : std::max<size_t>(threads_ / panels, 1), winograd_ ? 2 : 1,
               unit_ != nullptr ? unit_->most_rows / 2 : kernels_.tile_rows);
    cut_columns(by_rows && block_count() >= threads_ ? 1 : threads_);
    tasks_ = block_count() * parts_.size();
    last_origin_ = block(block_count() - 1).origin;
  }

  INLAY_COLD void cut_columns(size_t parts) {
    const size_t panels = ceil_div(filter_.group_outputs, kernels_.panel_columns);
    parts_.resize(std::min(parts, filter_.groups * panels));
    for (size_t part = 0; part < parts_.size(); ++part) {
      const size_t first = part_start(filter_.groups * panels, parts_.size(), part);
      const size_t last = part_start(filter_.groups * panels, parts_.size(), part + 1);
      for (size_t group = first / panels; group * panels < last; ++group) {
        parts_[part].push_back(
            {group, (std::max(first, group * panels) - group * panels) * kernels_.panel_columns,
             std::min((last - group * panels) * kernels_.panel_columns, filter_.group_outputs)});
      }
    }
  }

  // Nothing is gathered if the unit takes every staged pixel as a row, even those past the end of a line.
  // Rows that straddle cache lines are slow to read, which only a few panels make up for.
  bool reads_in_place() const {
    const auto& [depth, height, width] = filter_.axes;
    constexpr size_t most_straddling_outputs = 96;
    const bool suits_pixels = filter_.group_inputs % cache_line_bytes == 0 ||
                              (layout_.runs() == 1 && filter_.inputs() % word_bytes == 0 &&
                               filter_.group_outputs <= most_straddling_outputs);
    // Pixels that no tap reads would leave half the cache unused.
    const bool suits_strides = height.stride <= height.taps && width.stride <= width.taps;
    return unit_ != nullptr && unit_->walks_runs && suits_strides && suits_pixels &&
           (width.span() - 1) / width.stride <= std::max<size_t>(block_columns_ / 3, 2);
  }

  // Nor is anything staged, if that would only copy whole tiles of whole steps.
  bool reads_input(const Block& at, const BytePlane& plane) const {
    return is_matrix_ && plane.flip == 0 && at.columns >= unit_->most_rows;
  }

  // Lines that are a stride apart follow one another, so that rows are evenly spaced from one into the next.
  size_t line_offset(size_t slice, size_t line) const {
    if (line_phases_ > 1) line = line % line_phases_ * (slice_lines_ / line_phases_) + line / line_phases_;
    return (slice * slice_lines_ + line) * line_bytes_;
  }

  INLAY_COLD void lay_out_staging() {
    const auto& [depth, height, width] = filter_.axes;
    const size_t pixel_bytes = filter_.inputs() * element_bytes_;
    const bool in_place = reads_in_place();
    line_phases_ = in_place ? height.stride : 1;
    line_bytes_ = round_up(reach(width, block_columns_), in_place ? width.stride : 1) * pixel_bytes;
    slice_lines_ = round_up(reach(height, block_lines_), line_phases_);
    is_matrix_ =
        in_place && filter_.taps() == 1 && filter_.group_inputs % cache_line_bytes == 0 && image_.is_matrix();
    pitch_ = in_place ? ceil_div(reach(width, block_columns_), width.stride) : block_columns_;
    row_offsets_.resize((block_lines_ - 1) * pitch_ + block_columns_);
    output_offsets_.resize(row_offsets_.size());
    for (size_t row = 0; row < row_offsets_.size(); ++row) {
      const size_t line = row / pitch_;
      const size_t column = row % pitch_;
      row_offsets_[row] = line_offset(0, line * height.stride) + column * width.stride * pixel_bytes;
      // Rows are finished in order, so the next line overwrites what lies past the end of this one.
      output_offsets_[row] = column < block_columns_ ? line * image_.output_steps[height_axis] +
                                                           column * image_.output_steps[width_axis]
                                                     : (line + 1) * image_.output_steps[height_axis];
    }
    step_offsets_.reserve(layout_.steps());
    for (size_t run = 0; run < layout_.runs(); ++run) {
      const auto [z, y, x] = layout_.first_tap(run);
      const size_t start = line_offset(z, y * height.dilation) + x * width.dilation * pixel_bytes;
      if (in_place) runs_.push_back(start);
      for (size_t step = 0; step < layout_.run_steps(); ++step)
        step_offsets_.push_back(start + step * step_depth * element_bytes_);
    }

    step_offsets_.resize(layout_.steps());

    const size_t rows = row_offsets_.size();
    const size_t dense_rows = unit_ != nullptr && !in_place ? round_up(rows, unit_->most_rows) : 0;
    const WinogradBlock tiled{block_lines_, block_columns_, filter_.inputs()};
    // Tiles that overhang read one more line and one more pixel, or a unit's whole rows.
    const size_t staged_bytes = depth.taps * slice_lines_ * line_bytes_ +
                                (winograd_ ? line_bytes_ + pixel_bytes : 0) +
                                (in_place ? unit_->most_rows * width.stride * pixel_bytes : 0);
    for (size_t plane = 0; plane < plane_count(); ++plane) {
      scratch_[plane] = {
          .staged = reserve(staged_bytes + slack_bytes),
          .derived = reserve(winograd_ ? tiled.transformed_bytes() : 2 * rows * sizeof(std::int32_t)),
          .sums = reserve(rows * raw_columns * sizeof(std::int32_t)),
          .dense = reserve(dense_rows * DenseRows::stride(layout_.steps()) * word_bytes)};
    }
    const size_t widened_depth =
        winograd_ ? winograd_positions * filter_.inputs() : layout_.steps() * step_depth;
    if (element_bytes_ == 2) widened_ = reserve(widened_depth * kernels_.panel_columns * element_bytes_);
  }

  void stage(const Block& at, const BytePlane& plane, std::uint8_t* staged) const {
    const size_t channels = filter_.inputs();
    size_t column = 0;
    const StagedLine pixels = staged_pixels(at, column);
    const StagedLine inside{pixels.before * channels, pixels.inside * channels, pixels.after * channels};
    const StagedLine outside{.before = inside.before + inside.inside + inside.after};
    const FilterAxis& height = filter_.axes[height_axis];
    // With one tap, the lines that a stride steps over are never read.
    const size_t step = height.taps == 1 ? height.stride : line_phases_;
    // In the order in which they lie, since each spills into the next.
    for (size_t z = 0; z < filter_.axes[depth_axis].taps; ++z) {
      for (size_t phase = 0; phase < line_phases_; ++phase) {
        for (size_t line = phase; line < reach(height, at.lines); line += step) {
          const ptrdiff_t start = input_line(at, z, line);
          BytePlane from = plane;
          if (start >= 0) from.data += to_size(start) + column * channels;
          kernels_.stage_line(from, start >= 0 ? inside : outside, element_bytes_ == 2,
                              staged + line_offset(z, line));
        }
      }
    }
  }

  void run_tasks(const Run& run, size_t begin, size_t end, std::uint8_t* scratch) const override {
    for_each_task(begin, end, parts_.size(), [&](const Block& at, size_t part, bool is_new) {
      for (size_t plane = 0; is_new && plane < run.planes.size(); ++plane) {
        std::uint8_t* staged = scratch + scratch_[plane].staged;
        if (!reads_input(at, run.planes[plane])) stage(at, run.planes[plane], staged);
        if (winograd_)
          kernels_.winograd.transform_inputs(staged, line_bytes_, tiles_of(at),
                                             scratch + scratch_[plane].derived);
      }
      for (const ColumnRange& range : parts_[part]) multiply_group(run, at, range, scratch);
    });
  }

  WinogradBlock tiles_of(const Block& at) const { return {at.lines, at.columns, filter_.inputs()}; }
  // The other ways take the zero points off the weights.
  bool needs_row_terms() const { return !winograd_ && multiplier_ != Multiplier::clipped_bytes; }
  bool needs_row_sums() const { return needs_row_terms() && filter_.zero_points == ZeroPoints::per_channel; }

  // The job for one plane of a group's inputs, still without its columns.
  Tiles rows_of(const Run& run, const Block& at, size_t group, size_t plane, std::int32_t weight_zero,
                std::uint8_t* scratch) const {
    const std::uint8_t* const inputs =
        reads_input(at, run.planes[plane])
            ? run.planes[plane].data + at.column * filter_.inputs()
            : scratch + (winograd_ ? scratch_[plane].derived : scratch_[plane].staged);
    Tiles job{.staged = inputs + group * filter_.group_inputs * element_bytes_,
              .row_offsets = std::span(row_offsets_).first((at.lines - 1) * pitch_ + at.columns),
              .step_offsets = step_offsets_,
              .is_tiled = layout_.is_tiled(),
              .input_zero = run.planes[plane].zero,
              .widened = reinterpret_cast<std::int8_t*>(scratch + widened_)};
    if (!needs_row_terms()) return job;
    auto* terms = reinterpret_cast<std::int32_t*>(scratch + scratch_[plane].derived);
    RowTerms sums{job.staged,          job.row_offsets, job.step_offsets,
                  layout_.run_steps(), weight_zero,     multiplier_ == Multiplier::paired_words};
    if (sums.paired || weight_zero != 0) {
      kernels_.row_terms(sums, element_bytes_ == 2, terms);
      job.row_terms = terms;
    }
    if (needs_row_sums()) {
      sums.weight_zero = 1;
      sums.paired = false;
      kernels_.row_terms(sums, element_bytes_ == 2, terms + row_offsets_.size());
    }
    return job;
  }

  static void subtract_zero_points(const Tiles& job, const std::int32_t* row_sums,
                                   const std::int32_t* zero_points) {
    for (size_t row = 0; row < job.row_offsets.size(); ++row) {
      std::int32_t* sums = job.out.sums + row * raw_columns;
      for (size_t n = 0; n < job.columns; ++n) {
        sums[n] = static_cast<std::int32_t>(sums[n] - std::int64_t{row_sums[row]} * zero_points[n]);
      }
    }
  }

  void multiply_group(const Run& run, const Block& at, const ColumnRange& range,
                      std::uint8_t* scratch) const {
    const size_t group = range.group;
    const auto packed = layout_.group(static_cast<const std::int8_t*>(run.operands.packed), group);
    const std::int32_t weight_zero = filter_.zero_points == ZeroPoints::shared ? packed.zero_points[0] : 0;
    const auto multiply = [&](Tiles& job, size_t plane, size_t column, size_t columns) {
      job.columns = columns;
      job.weights = packed.weights + column * layout_.panel_steps() * step_depth;
      job.weight_sums = packed.weight_sums + column;
      if (winograd_) return kernels_.winograd.multiply(job, tiles_of(at), packed.zero_points + column);
      if (unit_ != nullptr) {
        return kernels_.multiply_dense(
            job, {.unit = unit_,
                  .run_steps = layout_.run_steps(),
                  .rows = scratch + scratch_[plane].dense,
                  .is_shared = column + columns != range.end,
                  .is_gathered = column != range.begin,
                  .runs = runs_.empty() ? nullptr : runs_.data(),
                  .row_words = filter_.inputs() * filter_.axes[width_axis].stride / word_bytes,
                  .next_weights = at.origin == last_origin_ ? run.operands.next_weights : nullptr,
                  .ends_at_last_row = reads_input(at, run.planes[plane])});
      }
      job.column_terms = packed.column_terms + column;
      if (multiplier_ == Multiplier::clipped_bytes)
        job.extras = {layout_.extra_starts(group, column), packed.extra_steps, packed.extra_weights};
      kernels_.multiply(job, multiplier_);
    };

    const size_t first_channel = group * filter_.group_outputs + range.begin;
    if (run.how.range) {
      Tiles job = rows_of(run, at, group, 0, weight_zero, scratch);
      job.out = output_in_registers(run, at, first_channel, output_offsets_.data());
      return multiply(job, 0, range.begin, range.end - range.begin);
    }
    if (unit_ != nullptr && unit_->overlaps && run.planes.size() == 1 && !needs_row_sums()) {
      const SumsOutput results{finish_,
                               run.how,
                               run.operands.residual,
                               run.operands.output,
                               first_channel,
                               at.origin + first_channel};
      Tiles job = rows_of(run, at, group, 0, weight_zero, scratch);
      job.out = {.output_offsets = output_offsets_.data(), .results = &results};
      return multiply(job, 0, range.begin, range.end - range.begin);
    }
    std::array<Tiles, 2> jobs;
    for (size_t plane = 0; plane < run.planes.size(); ++plane)
      jobs[plane] = rows_of(run, at, group, plane, weight_zero, scratch);
    for (size_t column = range.begin; column < range.end; column += raw_columns) {
      for (size_t plane = 0; plane < run.planes.size(); ++plane) {
        jobs[plane].out.sums = reinterpret_cast<std::int32_t*>(scratch + scratch_[plane].sums);
        multiply(jobs[plane], plane, column, std::min(raw_columns, range.end - column));
        if (!needs_row_sums()) continue;
        const auto* terms = reinterpret_cast<const std::int32_t*>(scratch + scratch_[plane].derived);
        subtract_zero_points(jobs[plane], terms + row_offsets_.size(), packed.zero_points + column);
      }
      const size_t channel = group * filter_.group_outputs + column;
      finish_({jobs[0].out.sums, jobs[1].out.sums, jobs[0].columns, channel, at.origin + channel,
               std::span(output_offsets_).first(jobs[0].row_offsets.size())},
              run.how, run.operands.residual, run.operands.output);
    }
  }

  const MatrixFilter& layout_;
  Multiplier multiplier_;
  size_t element_bytes_;
  bool winograd_;
  const MatrixUnit* unit_;
  std::vector<std::vector<ColumnRange>> parts_;  // the columns of each task on a block
  size_t last_origin_ = 0;
  bool is_matrix_ = false;
  size_t line_bytes_ = 0;
  size_t slice_lines_ = 0;
  size_t line_phases_ = 1;
  size_t pitch_ = 0;  // the rows of the product for each line
  std::vector<size_t> row_offsets_;
  std::vector<size_t> output_offsets_;
  std::vector<size_t> step_offsets_;
  std::vector<size_t> runs_;
  std::array<Scratch, 2> scratch_;
  size_t widened_ = 0;
};

}  // namespace

INLAY_COLD std::unique_ptr<IntegerConvolution> MatrixFilter::plan(const ImageShape& image, ThreadPool& pool,
                                                                  size_t threads) const {
  return std::make_unique<MatrixConvolution>(*this, image, pool, threads);
}

}  // namespace inlay::detail::cpu

#pragma once

#include "kernels/cpu/quantized/convolution.hpp"

namespace inlay::detail::cpu {

// How many inputs that many adjacent outputs read.
inline size_t reach(const FilterAxis& axis, size_t outputs) {
  return (outputs - 1) * axis.stride + axis.span();
}

// A convolution whose threads each stage and multiply one block of the image at a time.
class BlockedConvolution : public IntegerConvolution {
 public:
  size_t scratch_bytes() const final { return plane_bytes() + threads_ * worker_bytes_; }
  void run(const IntegerOperands& operands, const Requantization& how, void* scratch) const final;

 protected:
  // A rectangle of output pixels: whole lines, or part of one.
  struct Block {
    size_t image = 0;
    size_t slice = 0;  // along the depth
    size_t line = 0;
    size_t lines = 0;
    size_t column = 0;
    size_t columns = 0;
    size_t origin = 0;  // in the output
  };
  struct Run {
    const IntegerOperands& operands;
    const Requantization& how;
    std::span<const BytePlane> planes;  // the lower bytes, then for 16 bits the upper ones
  };

  BlockedConvolution(Isa isa, const IntegerFilterShape& filter, const ImageShape& image, ThreadPool& pool);

  virtual void run_tasks(const Run& run, size_t begin, size_t end, std::uint8_t* scratch) const = 0;

  size_t plane_count() const { return size_of(image_.type); }
  // Cuts the output into at least `blocks` even blocks, where it can, of about `pixels` each at most.
  void cut_blocks(size_t pixels, size_t blocks, size_t line_multiple, size_t column_multiple);
  size_t block_count() const {
    return image_.batch * image_.axes[depth_axis].output * line_blocks_ * column_blocks_;
  }
  Block block(size_t index) const;
  // Calls task(block, part, whether the block differs from the last call's), where each block has `parts`
  // tasks.
  template <class Task>
  void for_each_task(size_t begin, size_t end, size_t parts, const Task& task) const {
    size_t index = begin == 0 ? 0 : begin / parts;
    for (size_t part = begin - index * parts; begin < end; ++index, part = 0) {
      const Block at = block(index);
      for (bool is_new = true; part < parts && begin < end; ++part, ++begin, is_new = false)
        task(at, part, is_new);
    }
  }
  // Which of a block's staged pixels are padding, and the input column of the first that is not.
  StagedLine staged_pixels(const Block& block, size_t& first_column) const;
  // Where a block's staged line starts in the input; -1 if it is padding.
  ptrdiff_t input_line(const Block& block, size_t depth_tap, size_t staged_line) const;
  // Takes `bytes` of each worker's scratch, and returns where.
  size_t reserve(size_t bytes);
  static TileOutput output_in_registers(const Run& run, const Block& block, size_t channel,
                                        const size_t* offsets);

  const TileKernels& kernels_;
  FinishSums finish_;
  IntegerFilterShape filter_;
  ImageShape image_;
  size_t block_lines_ = 1;
  size_t block_columns_ = 1;
  size_t tasks_ = 1;
  size_t threads_ = 1;

 private:
  size_t input_count() const { return image_.input_pixels() * filter_.inputs(); }
  size_t plane_bytes() const {
    return plane_count() == 1 ? 0 : round_up(2 * input_count(), cache_line_bytes);
  }

  const Conversions& conversions_;
  ThreadPool& pool_;
  size_t line_blocks_ = 1;
  size_t column_blocks_ = 1;
  size_t worker_bytes_ = 0;
};

}  // namespace inlay::detail::cpu

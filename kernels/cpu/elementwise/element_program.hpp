#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/common/loop_nest.hpp"
#include "kernels/cpu/common/thread_pool.hpp"
#include "kernels/cpu/copy/copy_matrix.hpp"
#include "kernels/cpu/elementwise/element_functions.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

// Element-wise functions of any number of tensors in one pass over memory. The result is made a tile at a
// time, and the values between the functions stay in the first-level cache.

namespace inlay::detail::cpu {

struct ElementProgram {
  static constexpr size_t max_inputs = 32;
  static constexpr size_t max_instructions = 128;

  // Values are numbered: the inputs, then the result of each instruction from `max_inputs` on.
  using Value = std::uint8_t;

  struct Instruction {
    ElementKernel kernel = nullptr;
    ArrayFunction function;  // in place of a kernel; also holds a kernel's alpha and beta
    size_t arity = 1;
    Value operands[3] = {};
    size_t width = 0;  // of the result
  };

  std::vector<size_t> input_widths;
  std::vector<Instruction> instructions;  // the last gives the result
};

// A program for one shape.
class ElementPlan {
 public:
  // `strides` says how each input is read at the result's shape, which is not empty.
  ElementPlan(const ElementProgram& program, const Shape& shape, std::span<const Shape> strides,
              ThreadPool& pool);

  size_t scratch_bytes() const { return threads_ * worker_bytes_; }

  // False if an integer was divided by zero. The result may lie over a dense input of its width.
  bool run(const std::byte* const* inputs, std::byte* result, std::byte* scratch) const;

 private:
  // How a tile of an input reaches the instructions.
  enum class Access : std::uint8_t { in_place, uniform, gathered };

  struct Input {
    Access access = Access::in_place;
    ptrdiff_t width = 0;
    size_t buffer = 0;  // in a worker's scratch, unless read in place
    MatrixCopy copy;
  };

  struct Operation {
    ElementProgram::Instruction instruction;
    size_t masks[3] = {};
    size_t buffer = 0;
  };

  void cut_tiles(size_t tile_elements);
  void place_results();
  size_t new_buffer(size_t bytes);
  bool run_tiles(const std::byte* const* inputs, std::byte* result, std::byte* scratch, size_t begin,
                 size_t end) const;
  bool compute(const std::byte** values, std::byte* result, std::byte* scratch, size_t count) const;

  std::vector<Input> inputs_;
  std::vector<Operation> operations_;
  ThreadPool& pool_;
  size_t threads_ = 1;
  size_t worker_bytes_ = 0;
  // The result is outer_.count() matrices. A tile is some whole rows of one, or a part of one row.
  size_t rows_ = 1;
  size_t columns_ = 1;
  size_t tile_rows_ = 1;
  size_t tile_columns_ = 1;
  size_t row_tiles_ = 1;
  size_t column_tiles_ = 1;
  size_t tiles_ = 1;
  LoopNest outer_;
};

}  // namespace inlay::detail::cpu

#include "kernels/cpu/elementwise/element_program.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

namespace inlay::detail::cpu {
namespace {

constexpr size_t max_inputs = ElementProgram::max_inputs;
constexpr size_t max_values = max_inputs + ElementProgram::max_instructions;

// From this length on, a row is worth a call of each kernel.
constexpr size_t long_row = 256;

}  // namespace

ElementPlan::ElementPlan(const ElementProgram& program, const Shape& shape, std::span<const Shape> strides,
                         ThreadPool& pool)
    : inputs_(strides.size()), pool_(pool), outer_(shape, strides) {
  size_t cycles_per_vector = 2 * inputs_.size();
  for (const ElementProgram::Instruction& instruction : program.instructions) {
    operations_.push_back({instruction});
    cycles_per_vector += instruction.arity == 1 ? 6 : 1;
  }
  threads_ = pool.threads_for(outer_.count() * cycles_per_vector / 8);

  ptrdiff_t row_strides[max_inputs];
  ptrdiff_t column_strides[max_inputs];
  columns_ = outer_.take_innermost({column_strides, inputs_.size()});
  rows_ = outer_.take_innermost({row_strides, inputs_.size()});
  cut_tiles(operations_.size() == 1 ? 2048 : 1024);

  for (size_t index = 0; index < inputs_.size(); ++index) {
    const MatrixCopy::Strides from{row_strides[index], column_strides[index]};
    const auto row_length = static_cast<ptrdiff_t>(tile_columns_);
    const size_t width = program.input_widths[index];
    const bool needs_array =
        std::any_of(operations_.begin(), operations_.end(), [&](const Operation& operation) {
          return operation.instruction.function && operation.instruction.operands[0] == index;
        });
    Input& input = inputs_[index];
    input.width = static_cast<ptrdiff_t>(width);
    input.copy = MatrixCopy(width, tile_rows_, tile_columns_, from, {row_length, 1});
    if ((from.column == 1 || columns_ == 1) && (tile_rows_ == 1 || from.row == row_length)) continue;
    const bool uniform = from.column == 0 && (tile_rows_ == 1 || from.row == 0) && !needs_array;
    input.access = uniform ? Access::uniform : Access::gathered;
    input.buffer = new_buffer((uniform ? uniform_copies : tile_rows_ * tile_columns_) * width);
  }
  for (Operation& operation : operations_) {
    for (size_t index = 0; index < operation.instruction.arity; ++index) {
      const size_t value = operation.instruction.operands[index];
      operation.masks[index] =
          value < max_inputs && inputs_[value].access == Access::uniform ? 0 : ElementCall::varying;
    }
  }
  place_results();
}

void ElementPlan::cut_tiles(size_t tile_elements) {
  tile_rows_ = columns_ >= long_row ? 1 : std::min(rows_, tile_elements / columns_);
  // Whole vectors where the rows allow it.
  if (tile_rows_ < rows_ && tile_rows_ > uniform_copies) tile_rows_ -= tile_rows_ % uniform_copies;
  tile_columns_ = std::min(columns_, tile_elements);
  row_tiles_ = ceil_div(rows_, tile_rows_);
  column_tiles_ = ceil_div(columns_, tile_columns_);
  tiles_ = outer_.count() * row_tiles_ * column_tiles_;
}

size_t ElementPlan::new_buffer(size_t bytes) {
  return std::exchange(worker_bytes_, worker_bytes_ + round_up(bytes, cache_line_bytes));
}

// A buffer serves again, for results of its width, once its last reader has run.
void ElementPlan::place_results() {
  size_t last_reader[max_values] = {};
  for (size_t index = 0; index < operations_.size(); ++index) {
    const ElementProgram::Instruction& instruction = operations_[index].instruction;
    for (size_t operand = 0; operand < instruction.arity; ++operand)
      last_reader[instruction.operands[operand]] = index;
  }
  for (size_t index = 0; index + 1 < operations_.size(); ++index) {
    Operation& operation = operations_[index];
    size_t donor = 0;
    while (donor < index && (last_reader[max_inputs + donor] > index ||
                             operations_[donor].instruction.width != operation.instruction.width))
      ++donor;
    if (donor < index) {
      operation.buffer = operations_[donor].buffer;
      last_reader[max_inputs + donor] = operations_.size();
    } else {
      operation.buffer = new_buffer(tile_rows_ * tile_columns_ * operation.instruction.width);
    }
  }
}

inline bool ElementPlan::compute(const std::byte** values, std::byte* result, std::byte* scratch,
                                 size_t count) const {
  const std::byte** next_value = values + max_inputs;
  for (const Operation& operation : operations_) {
    const ElementProgram::Instruction& instruction = operation.instruction;
    std::byte* out = &operation == &operations_.back() ? result : scratch + operation.buffer;
    const auto& operands = instruction.operands;
    if (instruction.function) {
      instruction.function(reinterpret_cast<const float*>(values[operands[0]]), reinterpret_cast<float*>(out),
                           count);
    } else if (!instruction.kernel({{values[operands[0]], values[operands[1]], values[operands[2]]},
                                    {operation.masks[0], operation.masks[1], operation.masks[2]},
                                    out,
                                    count,
                                    instruction.function.alpha,
                                    instruction.function.beta})) {
      return false;
    }
    *next_value++ = out;
  }
  return true;
}

bool ElementPlan::run_tiles(const std::byte* const* inputs, std::byte* result, std::byte* scratch,
                            size_t begin, size_t end) const {
  const std::byte* values[max_values];
  // Where each buffer was last filled from: a bias is gathered once, however many tiles read it.
  const std::byte* held[max_inputs];
  std::fill_n(held, inputs_.size(), nullptr);
  ptrdiff_t offsets[max_inputs];
  LoopNest::Cursor cursor(outer_, begin / (row_tiles_ * column_tiles_), offsets);
  size_t row = begin / column_tiles_ % row_tiles_ * tile_rows_;
  size_t column = begin % column_tiles_ * tile_columns_;
  const size_t result_width = operations_.back().instruction.width;
  result += ((begin / (row_tiles_ * column_tiles_) * rows_ + row) * columns_ + column) * result_width;

  for (size_t tile = begin; tile < end; ++tile) {
    const size_t rows = std::min(tile_rows_, rows_ - row);
    const size_t columns = std::min(tile_columns_, columns_ - column);
    const bool whole = rows == tile_rows_ && columns == tile_columns_;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const Input& input = inputs_[index];
      const std::byte* from = inputs[index] + offsets[index] * input.width +
                              static_cast<ptrdiff_t>(row) * input.copy.source.row +
                              static_cast<ptrdiff_t>(column) * input.copy.source.column;
      values[index] = input.access == Access::in_place ? from : scratch + input.buffer;
      if (input.access == Access::in_place || held[index] == from) continue;
      const bool uniform = input.access == Access::uniform;
      input.copy(from, scratch + input.buffer, uniform ? 1 : rows, uniform ? uniform_copies : columns);
      held[index] = whole || uniform ? from : nullptr;
    }
    if (!compute(values, result, scratch, rows * columns)) return false;
    result += rows * columns * result_width;
    column += columns;
    if (column < columns_) continue;
    column = 0;
    row += rows;
    if (row < rows_) continue;
    row = 0;
    cursor.advance();
  }
  return true;
}

bool ElementPlan::run(const std::byte* const* inputs, std::byte* result, std::byte* scratch) const {
  if (tiles_ == 1) {
    const std::byte* values[max_values];
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const Input& input = inputs_[index];
      const bool uniform = input.access == Access::uniform;
      values[index] = input.access == Access::in_place ? inputs[index] : scratch + input.buffer;
      if (input.access != Access::in_place)
        input.copy(inputs[index], scratch + input.buffer, uniform ? 1 : rows_,
                   uniform ? uniform_copies : columns_);
    }
    return compute(values, result, scratch, rows_ * columns_);
  }
  if (threads_ == 1) return run_tiles(inputs, result, scratch, 0, tiles_);
  std::atomic<bool> succeeded = true;
  pool_.for_ranges(tiles_, threads_, [&](size_t begin, size_t end, size_t worker) {
    if (!run_tiles(inputs, result, scratch + worker * worker_bytes_, begin, end)) succeeded = false;
  });
  return succeeded;
}

}  // namespace inlay::detail::cpu

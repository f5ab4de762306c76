#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/gemm/vector_matrix.hpp"
#include "kernels/cpu/narrow/code_kernels.hpp"
#include "kernels/cpu/narrow/finish.hpp"

// Float rows times weights that stay at their own width: packed codes, or floats where the file has them.

namespace inlay::detail::cpu {

// How to read a matrix, whose data someone else owns. Matrices of one form can share it.
class NarrowMatrix {
 public:
  // Floats of `type`, as [depth, columns] or, if `transposed`, [columns, depth].
  NarrowMatrix(Isa isa, DataType type, size_t depth, size_t columns, bool transposed);
  // Codes, which layout() packs. Inputs are rounded to 16 bits, which leaves a relative error of about 2e-5,
  // or to 8 if that is allowed and faster. With `levels`, a number for each code, or a small matrix, they
  // stay floats.
  NarrowMatrix(Isa isa, const CodeSource& source, bool allows_bytes, std::span<const float> levels = {});

  // The form of any `count` of the columns, if those are packed on their own.
  NarrowMatrix part(size_t count) const;

  size_t depth() const { return layout_.depth; }
  size_t columns() const { return layout_.columns; }
  const CodeLayout& layout() const { return layout_; }
  const float* levels() const { return levels_.empty() ? nullptr : levels_.data(); }
  // For profiles.
  std::string description() const;
  // Whether the two take the same inputs in the same form.
  bool shares_inputs(const NarrowMatrix& other) const;
  // Tests reach the kernels of other processors this way.
  void use(const CodeKernels& kernels) { codes_ = &kernels; }

 private:
  friend class NarrowProducts;

  CodeLayout layout_;  // of floats, only the depth and the columns
  const GemmKernel* gemm_;
  FinishRowKernel finish_;
  const CodeKernels* codes_ = nullptr;  // null if inputs stay floats
  ExpandKernel expand_ = nullptr;       // null unless it has codes
  std::vector<float> levels_;
  const LineProducts* lines_ = nullptr;  // null unless it has floats
  const LineProducts* float_lines_ = nullptr;
  DataType type_ = DataType::u8;
  bool transposed_ = false;
};

struct NarrowProduct {
  const NarrowMatrix* matrix = nullptr;
  const void* data = nullptr;
  Epilogue epilogue;
  Output out;  // dense rows
};

// A plan for products of the same rows, which are rounded once for all of them. Making one allocates nothing.
class NarrowProducts {
 public:
  // Only the matrices of `products` are read, which must share their inputs. If `gated` there are two, of one
  // width, and the second's output gets both results multiplied together.
  NarrowProducts(std::span<const NarrowProduct> products, bool gated, size_t rows, ThreadPool& pool);

  size_t scratch_bytes() const { return shared_bytes_ + threads_ * worker_bytes_; }
  // Enough for any number of rows up to `most_rows`.
  static size_t scratch_bytes(std::span<const NarrowProduct> products, bool gated, size_t most_rows,
                              ThreadPool& pool);
  void run(const float* x, std::span<const NarrowProduct> products, std::byte* scratch) const;

 private:
  struct Task;

  size_t record_at(size_t row, size_t group) const;
  void round_rows(const NarrowMatrix& matrix, const float* x, std::byte* scratch) const;
  void multiply_bands(const float* x, std::span<const NarrowProduct> products, float* band_sums) const;
  void run_columns(Task task, const NarrowProduct* gate, const NarrowProduct& product) const;
  void multiply(const Task& task, const NarrowProduct& product) const;
  void multiply_codes(const Task& task, const NarrowProduct& product) const;
  void multiply_lines(const Task& task, const NarrowProduct& product) const;
  void multiply_panel(const Task& task, const NarrowProduct& product) const;
  static void widen_slice(const Task& task, const NarrowProduct& product, size_t first, size_t count);

  ThreadPool* pool_;
  bool gated_;
  size_t rows_;
  bool is_tiled_ = false;
  size_t threads_ = 1;
  size_t units_ = 0;  // of columns, over all the products
  size_t column_parts_ = 1;
  size_t row_parts_ = 1;
  size_t span_ = 0;   // the most columns that are summed at once
  size_t bands_ = 0;  // of the depth, if those are multiplied first
  size_t band_floats_ = 0;
  size_t groups_ = 0;
  size_t record_bytes_ = 0;
  size_t tile_rows_ = 1;  // whose records alternate
  size_t flags_at_ = 0;   // in the scratch memory: which rows must stay floats
  size_t shared_bytes_ = 0;
  size_t sums_bytes_ = 0;
  size_t worker_bytes_ = 0;
};

}  // namespace inlay::detail::cpu

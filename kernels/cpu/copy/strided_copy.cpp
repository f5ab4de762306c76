#include "kernels/cpu/copy/strided_copy.hpp"

#include <algorithm>

namespace inlay::detail::cpu {
namespace {

constexpr size_t bytes_per_cycle = 8;

}  // namespace

StridedCopy::StridedCopy(size_t width, const Shape& shape, const Shape& from, const Shape& to,
                         ThreadPool& pool)
    : width_(static_cast<ptrdiff_t>(width)), pool_(&pool), outer_(shape, std::array{from, to}) {
  threads_ = pool.threads_for(outer_.count() * width / bytes_per_cycle);
  std::array<ptrdiff_t, 2> column{};
  std::array<ptrdiff_t, 2> row{};
  columns_ = outer_.take_innermost(column);
  // A transpose pairs the target's innermost loop with the source's.
  size_t across = outer_.depth() - 1;
  for (size_t loop = 0; loop < outer_.depth() && column[0] != 0 && column[0] != 1; ++loop) {
    if (outer_.stride(loop, 0) == 1) across = loop;
  }
  rows_ = outer_.take(across, row);
  matrix_ = MatrixCopy(width, rows_, columns_, {row[0], column[0]}, {row[1], column[1]});
}

void StridedCopy::run_nested(const std::byte* from, std::byte* to) const {
  if (threads_ == 1 || outer_.count() >= 4 * threads_) {
    pool_->for_ranges(outer_.count(), threads_, [&](size_t begin, size_t end, size_t /*worker*/) {
      ptrdiff_t offsets[2];
      LoopNest::Cursor cursor(outer_, begin, offsets);
      for (size_t pass = begin; pass < end; ++pass, cursor.advance())
        matrix_(from + offsets[0] * width_, to + offsets[1] * width_, rows_, columns_);
    });
    return;
  }
  // Too few matrices to share out: cut each into bands.
  const bool by_rows = rows_ >= std::min<size_t>(columns_, 16 * threads_);
  const size_t length = by_rows ? rows_ : columns_;
  pool_->for_each(outer_.count() * threads_, threads_, [&](size_t index, size_t /*worker*/) {
    ptrdiff_t offsets[2] = {};
    const LoopNest::Cursor cursor(outer_, index / threads_, offsets);
    const size_t first = part_start(length, threads_, index % threads_);
    const size_t count = part_start(length, threads_, index % threads_ + 1) - first;
    const auto skipped = [&](const MatrixCopy::Strides& strides) {
      return static_cast<ptrdiff_t>(first) * (by_rows ? strides.row : strides.column);
    };
    matrix_(from + offsets[0] * width_ + skipped(matrix_.source),
            to + offsets[1] * width_ + skipped(matrix_.target), by_rows ? count : rows_,
            by_rows ? columns_ : count);
  });
}

void SliceGather::operator()(const std::byte* from, std::span<const ptrdiff_t> offsets, std::byte* to,
                             ThreadPool& pool) const {
  const size_t slices = outer * offsets.size();
  const size_t threads = pool.threads_for(slices * (1 + slice_bytes / bytes_per_cycle));
  if (threads == 1 && outer == 1) return gather_slices(from, offsets, slice_bytes, to);
  pool.for_ranges(slices, threads, [&](size_t begin, size_t end, size_t /*worker*/) {
    size_t first = begin % offsets.size();
    for (size_t block = begin / offsets.size(); begin < end; ++block, first = 0) {
      const size_t count = std::min(offsets.size() - first, end - begin);
      gather_slices(from + block * block_bytes, offsets.subspan(first, count), slice_bytes,
                    to + begin * slice_bytes);
      begin += count;
    }
  });
}

}  // namespace inlay::detail::cpu

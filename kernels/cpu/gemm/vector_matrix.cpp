#include "kernels/cpu/gemm/vector_matrix.hpp"

#include <algorithm>

#include "kernels/cpu/common/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/vector_matrix.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/halves-inl.hpp"
#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t chunk_columns = 512;
constexpr size_t together = 4;

// The first `count` elements, and zeros.
template <class T>
HWY_NOINLINE Floats load_rest(const T* from, size_t count) {
  T padded[lanes] = {};
  std::copy_n(from, count, padded);
  return load_widened(padded);
}
HWY_INLINE Floats load_rest(const float* from, size_t count) { return load_first(from, count); }

// From an element to the same one some lines on: far enough to hide the wait for memory.
template <class T>
ptrdiff_t bytes_ahead(const FloatLines& lines, size_t streams) {
  const size_t count = prefetch_bytes / (streams * sizeof(T)) / (lines.length + 1) + 1;
  return to_signed(count * sizeof(T)) * lines.stride;
}

// Lines that are read together. They lie far apart, so that each is part of one long run through memory.
struct Streams {
  size_t first;
  size_t apart;
  ptrdiff_t ahead;

  size_t line(size_t stream) const { return first + stream * apart; }
};

// Calls `add` with the position and the values of each vector in `Count` lines.
template <class T, size_t Count, class Add>
HWY_INLINE void read_lines(const FloatLines& lines, const Streams& streams, const Add& add) {
  constexpr size_t per_fetch = cache_line_bytes / sizeof(T);
  const ptrdiff_t stride = lines.stride * to_signed(streams.apart);
  const size_t length = lines.length;
  const T* from = static_cast<const T*>(lines.data) + to_signed(streams.first) * lines.stride;
  Floats values[Count];
  size_t at = 0;
  for (; at + lanes <= length; at += lanes) {
    if (at % per_fetch == 0) {
      INLAY_UNROLL for (size_t i = 0; i < Count; ++i)
          prefetch(from + to_signed(i) * stride + at, streams.ahead);
    }
    INLAY_UNROLL for (size_t i = 0; i < Count; ++i) values[i] =
        load_widened(from + to_signed(i) * stride + at);
    add(at, lanes, values);
  }
  if (at == length) return;
  INLAY_UNROLL for (size_t i = 0; i < Count; ++i) values[i] =
      load_rest(from + to_signed(i) * stride + at, length - at);
  add(at, length - at, values);
}

template <class T, size_t Count>
HWY_INLINE void add_some_lines(const float* factors, const FloatLines& lines, const Streams& streams,
                               float* sums) {
  Floats splats[Count];
  INLAY_UNROLL for (size_t i = 0; i < Count; ++i) splats[i] = splat(factors[streams.line(i)]);
  read_lines<T, Count>(lines, streams, [&](size_t at, size_t, const Floats* values) HWY_ATTR {
    Floats sum = load(sums + at);
    INLAY_UNROLL for (size_t i = 0; i < Count; ++i) sum = hn::MulAdd(splats[i], values[i], sum);
    store(sum, sums + at);
  });
}

template <class T, size_t Count>
HWY_INLINE void add_some_dots(const float* row, const FloatLines& lines, const Streams& streams,
                              float* sums) {
  Floats dots[Count];
  INLAY_UNROLL for (Floats& dot : dots) dot = hn::Zero(f32);
  read_lines<T, Count>(lines, streams, [&](size_t at, size_t count, const Floats* values) HWY_ATTR {
    const Floats factors = count == lanes ? load(row + at) : load_first(row + at, count);
    INLAY_UNROLL for (size_t i = 0; i < Count; ++i) dots[i] = hn::MulAdd(factors, values[i], dots[i]);
  });
  INLAY_UNROLL for (size_t i = 0; i < Count; ++i) sums[streams.line(i)] += sum_of_lanes(dots[i]);
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void add_lines(const float* factors, const FloatLines& lines, float* sums) {
  Streams streams{0, lines.count / together, bytes_ahead<T>(lines, together)};
  for (; streams.first < streams.apart; ++streams.first)
    add_some_lines<T, together>(factors, lines, streams, sums);
  for (streams.first *= together; streams.first < lines.count; ++streams.first)
    add_some_lines<T, 1>(factors, lines, streams, sums);
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void add_dots(const float* row, const FloatLines& lines, float* sums) {
  Streams streams{0, lines.count / together, bytes_ahead<T>(lines, together)};
  for (; streams.first < streams.apart; ++streams.first)
    add_some_dots<T, together>(row, lines, streams, sums);
  for (streams.first *= together; streams.first < lines.count; ++streams.first)
    add_some_dots<T, 1>(row, lines, streams, sums);
}

template <class T>
HWY_FLATTEN void widen(const FloatLines& lines, float* to) {
  const ptrdiff_t ahead = bytes_ahead<T>(lines, 1);
  for (size_t line = 0; line < lines.count; ++line, to += round_up(lines.length, lanes)) {
    read_lines<T, 1>(lines, {line, 0, ahead},
                     [&](size_t at, size_t, const Floats* values) HWY_ATTR { store(*values, to + at); });
  }
}

void multiply_vector(const float* row, const MatrixView& matrix, Output out, const Epilogue& epilogue) {
  for (size_t first = 0; first < matrix.columns; first += chunk_columns) {
    const MatrixView chunk = matrix.column_range(first, std::min(chunk_columns, matrix.columns - first));
    HWY_ALIGN float sums[chunk_columns];
    for (size_t column = 0; column < chunk.columns; column += lanes) {
      const size_t count = std::min(lanes, chunk.columns - column);
      store(load_bias(epilogue, first + column, count), sums + column);
    }
    if (chunk.row_stride == 1) {
      add_dots<float>(row, {chunk.data, chunk.columns, chunk.rows, chunk.column_stride}, sums);
    } else {
      add_lines<float>(row, {chunk.data, chunk.rows, chunk.columns, chunk.row_stride}, sums);
    }
    for (size_t column = 0; column < chunk.columns; column += lanes) {
      VectorEpilogue(epilogue, first + column, std::min(lanes, chunk.columns - column))
          .finish(load(sums + column), out, to_signed(first + column));
    }
  }
  if (epilogue.function) epilogue.apply_function(out.values, 1, matrix.columns);
}

template <class T>
constexpr LineProducts products_of{add_lines<T>, add_dots<T>, widen<T>};

const LineProducts& find_line_products(DataType type) {
  if (type == DataType::f32) return products_of<float>;
  return type == DataType::f16 ? products_of<Half> : products_of<BFloat16>;
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

VectorMatrixKernel vector_matrix_kernel(Isa isa) { return INLAY_FOR_ISA(isa, multiply_vector); }

const LineProducts& line_products(Isa isa, DataType type) {
  return INLAY_FOR_ISA(isa, find_line_products)(type);
}

}  // namespace inlay::detail::cpu
#endif

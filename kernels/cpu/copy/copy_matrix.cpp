#include "kernels/cpu/copy/copy_matrix.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "kernels/cpu/common/simd-inl.hpp"

// Copies wait on memory, so 128-bit vectors suffice, and only the baseline is compiled.

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

using std::byte;
using Kernel = void (*)(const MatrixCopy&, const byte*, byte*, size_t, size_t);

constexpr size_t vector_bytes = 16;

// Copies at least `Chunk` bytes, and at most twice that unless `Many`. The last chunk overlaps the one
// before.
template <size_t Chunk, bool Many>
struct ChunkedCopy {
  HWY_INLINE void operator()(const byte* from, byte* to, size_t bytes) const {
    std::memcpy(to, from, Chunk);
    if constexpr (Many) {
      for (size_t done = Chunk; done + Chunk < bytes; done += Chunk)
        std::memcpy(to + done, from + done, Chunk);
    }
    std::memcpy(to + bytes - Chunk, from + bytes - Chunk, Chunk);
  }
};

// Calls `loop` with the quickest way to copy `bytes`: for a few of them, a call of memcpy costs too much.
template <class Loop>
HWY_INLINE void with_slice_copy(size_t bytes, const Loop& loop) {
  if (bytes == 0 || bytes > 256)
    return loop([](const byte* from, byte* to, size_t count) { std::memcpy(to, from, count); });
  if (bytes > 32) return loop(ChunkedCopy<32, true>());
  if (bytes > 16) return loop(ChunkedCopy<16, false>());
  if (bytes >= 8) return loop(ChunkedCopy<8, false>());
  if (bytes >= 4) return loop(ChunkedCopy<4, false>());
  if (bytes >= 2) return loop(ChunkedCopy<2, false>());
  loop(ChunkedCopy<1, false>());
}

void copy_rows(const MatrixCopy& copy, const byte* from, byte* to, size_t rows, size_t columns) {
  const size_t bytes = columns * static_cast<size_t>(copy.target.column);
  const ptrdiff_t from_step = copy.source.row;
  const ptrdiff_t to_step = copy.target.row;
  with_slice_copy(bytes, [=](const auto& copy_slice) HWY_ATTR {
    for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(rows); ++row)
      copy_slice(from + row * from_step, to + row * to_step, bytes);
  });
}

template <class T>
void copy_elements(const MatrixCopy& copy, const byte* from, byte* to, size_t rows, size_t columns) {
  MatrixCopy::Strides source = copy.source;
  MatrixCopy::Strides target = copy.target;
  if (columns < 4 && rows > columns) {
    std::swap(rows, columns);
    std::swap(source.row, source.column);
    std::swap(target.row, target.column);
  }
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(rows); ++row) {
    const byte* in = from + row * source.row;
    byte* out = to + row * target.row;
    _Pragma("GCC unroll 4") for (ptrdiff_t column = 0; column < static_cast<ptrdiff_t>(columns); ++column)
        std::memcpy(out + column * target.column, in + column * source.column, sizeof(T));
  }
}

template <class T>
using Block = hn::Full128<T>;
template <class T>
constexpr size_t block_lanes = vector_bytes / sizeof(T);

template <class T>
HWY_INLINE const T* at(const byte* base, size_t index, ptrdiff_t stride) {
  return reinterpret_cast<const T*>(base + static_cast<ptrdiff_t>(index) * stride);
}
template <class T>
HWY_INLINE T* at(byte* base, size_t index, ptrdiff_t stride) {
  return reinterpret_cast<T*>(base + static_cast<ptrdiff_t>(index) * stride);
}

// Each row of the source is one element.
template <class T>
void fill_rows(const MatrixCopy& copy, const byte* from, byte* to, size_t rows, size_t columns) {
  constexpr size_t n = block_lanes<T>;
  if (columns < n) return copy_elements<T>(copy, from, to, rows, columns);
  for (size_t row = 0; row < rows; ++row) {
    T element;
    std::memcpy(&element, at<T>(from, row, copy.source.row), sizeof(T));
    const auto elements = hn::Set(Block<T>(), element);
    T* out = at<T>(to, row, copy.target.row);
    _Pragma("GCC unroll 4") for (size_t column = 0; column + n < columns; column += n)
        hn::StoreU(elements, Block<T>(), out + column);
    hn::StoreU(elements, Block<T>(), out + columns - n);
  }
}

// Interleaves the first half of all the elements with the second.
template <class T, size_t Count>
HWY_INLINE void riffle(hn::Vec<Block<T>> (&lines)[Count]) {
  const Block<T> d;
  hn::Vec<Block<T>> mixed[Count];
  INLAY_UNROLL for (size_t i = 0; i < Count / 2; ++i) {
    mixed[2 * i] = hn::InterleaveLower(d, lines[i], lines[i + Count / 2]);
    mixed[2 * i + 1] = hn::InterleaveUpper(d, lines[i], lines[i + Count / 2]);
  }
  INLAY_UNROLL for (size_t i = 0; i < Count; ++i) lines[i] = mixed[i];
}

// Riffling a square, as often as its side has bits, transposes it.
template <class T>
HWY_INLINE void transpose_square(const byte* from, ptrdiff_t from_step, byte* to, ptrdiff_t to_step) {
  constexpr size_t n = block_lanes<T>;
  const Block<T> d;
  constexpr int rounds = std::countr_zero(n);
  hn::Vec<Block<T>> lines[n];
  INLAY_UNROLL for (size_t i = 0; i < n; ++i) lines[i] = hn::LoadU(d, at<T>(from, i, from_step));
  INLAY_UNROLL for (int round = 0; round < rounds; ++round) riffle<T>(lines);
  INLAY_UNROLL for (size_t i = 0; i < n; ++i) hn::StoreU(lines[i], d, at<T>(to, i, to_step));
}

// The source's columns are contiguous, and so are the target's rows. Squares at the edges overlap.
//
// Lines that lie far apart compete for the same few places in a cache. So the side with the longer stride is
// visited a few lines at a time, for as long a run as lets the other side's part stay in the cache.
template <class T>
void transpose(const MatrixCopy& copy, const byte* from, byte* to, size_t rows, size_t columns) {
  constexpr size_t n = block_lanes<T>;
  constexpr size_t cached_bytes = size_t{16} * 1024;
  if (rows < n || columns < n) return copy_elements<T>(copy, from, to, rows, columns);
  const ptrdiff_t from_step = copy.source.column;
  const ptrdiff_t to_step = copy.target.row;
  const bool along_rows = std::abs(to_step) >= std::abs(from_step);
  const size_t length = along_rows ? columns : rows;
  const size_t lines = along_rows ? rows : columns;
  const auto near_step = static_cast<size_t>(std::abs(along_rows ? from_step : to_step));
  const size_t run = std::max(cached_bytes >> std::bit_width(near_step - 1), cache_line_bytes / sizeof(T));
  const MatrixCopy::Strides source =
      along_rows ? MatrixCopy::Strides{sizeof(T), from_step} : MatrixCopy::Strides{from_step, sizeof(T)};
  const MatrixCopy::Strides target =
      along_rows ? MatrixCopy::Strides{to_step, sizeof(T)} : MatrixCopy::Strides{sizeof(T), to_step};
  for (size_t start = 0; start < length; start += run) {
    const size_t end = std::min(start + run, length);
    for (size_t line = 0; line < lines; line += n) {
      const byte* in = at<byte>(from, std::min(line, lines - n), source.row);
      byte* out = at<byte>(to, std::min(line, lines - n), target.row);
      for (size_t i = start; i < end; i += n) {
        const size_t place = std::min(i, length - n);
        transpose_square<T>(at<byte>(in, place, source.column), from_step,
                            at<byte>(out, place, target.column), to_step);
      }
    }
  }
}

// Highway interleaves narrow elements with a byte shuffle, which SSE2 lacks. There they are riffled instead:
// two vectors of each plane at a time, as often as their count of elements has bits.
template <class T>
constexpr bool riffles = HWY_ARCH_X86 && sizeof(T) < 4;

// The reverse of riffle().
template <class T, size_t Count>
HWY_INLINE void unriffle(hn::Vec<Block<T>> (&lines)[Count]) {
  const Block<T> d;
  const auto evens_as_odds = [d](hn::Vec<Block<T>> line) HWY_ATTR {
    return hn::BitCast(d, hn::ShiftLeft<8 * sizeof(T)>(hn::BitCast(hn::RepartitionToWide<Block<T>>(), line)));
  };
  hn::Vec<Block<T>> sorted[Count];
  INLAY_UNROLL for (size_t i = 0; i < Count / 2; ++i) {
    sorted[i] = sizeof(T) == 1
                    ? hn::ConcatEven(d, lines[2 * i + 1], lines[2 * i])
                    : hn::ConcatOdd(d, evens_as_odds(lines[2 * i + 1]), evens_as_odds(lines[2 * i]));
    sorted[i + Count / 2] = hn::ConcatOdd(d, lines[2 * i + 1], lines[2 * i]);
  }
  INLAY_UNROLL for (size_t i = 0; i < Count; ++i) lines[i] = sorted[i];
}

template <class T, size_t Columns>
void interleave_by_riffles(const MatrixCopy& copy, const byte* from, byte* to, size_t rows, size_t columns) {
  constexpr size_t n = block_lanes<T>;
  constexpr int rounds = std::countr_zero(2 * n);
  if (rows < 2 * n || columns != Columns) return copy_elements<T>(copy, from, to, rows, columns);
  const Block<T> d;
  const ptrdiff_t step = copy.source.column;
  for (size_t next = 0; next < rows; next += 2 * n) {
    const size_t row = std::min(next, rows - 2 * n);
    hn::Vec<Block<T>> lines[2 * Columns];
    INLAY_UNROLL for (size_t i = 0; i < 2 * Columns; ++i) lines[i] =
        hn::LoadU(d, at<T>(from, i / 2, step) + row + i % 2 * n);
    INLAY_UNROLL for (int round = 0; round < rounds; ++round) unriffle<T>(lines);
    INLAY_UNROLL for (size_t i = 0; i < 2 * Columns; ++i)
        hn::StoreU(lines[i], d, at<T>(to, row, Columns * sizeof(T)) + i * n);
  }
}

template <class T, size_t Rows>
void deinterleave_by_riffles(const MatrixCopy& copy, const byte* from, byte* to, size_t rows,
                             size_t columns) {
  constexpr size_t n = block_lanes<T>;
  constexpr int rounds = std::countr_zero(2 * n);
  if (columns < 2 * n || rows != Rows) return copy_elements<T>(copy, from, to, rows, columns);
  const Block<T> d;
  const ptrdiff_t step = copy.target.row;
  for (size_t next = 0; next < columns; next += 2 * n) {
    const size_t column = std::min(next, columns - 2 * n);
    hn::Vec<Block<T>> lines[2 * Rows];
    INLAY_UNROLL for (size_t i = 0; i < 2 * Rows; ++i) lines[i] =
        hn::LoadU(d, at<T>(from, column, Rows * sizeof(T)) + i * n);
    INLAY_UNROLL for (int round = 0; round < rounds; ++round) riffle<T>(lines);
    INLAY_UNROLL for (size_t i = 0; i < 2 * Rows; ++i)
        hn::StoreU(lines[i], d, at<T>(to, i / 2, step) + column + i % 2 * n);
  }
}

template <class T>
HWY_INLINE void store_interleaved(hn::Vec<Block<T>> a, hn::Vec<Block<T>> b, hn::Vec<Block<T>> c, T* out) {
  const Block<T> d;
#if HWY_ARCH_X86
  // Highway takes over twice as many shuffles for a picture of floats.
  if constexpr (sizeof(T) == sizeof(float)) {
    const Block<float> floats;
    const auto [x, y, z] = std::array{hn::BitCast(floats, a), hn::BitCast(floats, b), hn::BitCast(floats, c)};
    const auto xy = hn::ConcatEven(floats, y, x);
    const auto yz = hn::ConcatOdd(floats, z, y);
    const hn::Vec<Block<float>> zx{_mm_shuffle_ps(z.raw, x.raw, _MM_SHUFFLE(3, 1, 2, 0))};
    const hn::Vec<Block<float>> middle{_mm_shuffle_ps(yz.raw, xy.raw, _MM_SHUFFLE(3, 1, 2, 0))};
    hn::StoreU(hn::BitCast(d, hn::ConcatEven(floats, zx, xy)), d, out);
    hn::StoreU(hn::BitCast(d, middle), d, out + block_lanes<T>);
    return hn::StoreU(hn::BitCast(d, hn::ConcatOdd(floats, yz, zx)), d, out + 2 * block_lanes<T>);
  }
#endif
  hn::StoreInterleaved3(a, b, c, d, out);
}

// A transpose to a dense matrix of a few columns, as from the planes of an image to its pixels.
template <class T, size_t Columns>
void interleave(const MatrixCopy& copy, const byte* from, byte* to, size_t rows, size_t columns) {
  constexpr size_t n = block_lanes<T>;
  if (rows < n || columns != Columns) return copy_elements<T>(copy, from, to, rows, columns);
  const Block<T> d;
  const ptrdiff_t step = copy.source.column;
  for (size_t i = 0; i < rows; i += n) {
    const size_t row = std::min(i, rows - n);
    const auto first = hn::LoadU(d, at<T>(from, 0, step) + row);
    const auto second = hn::LoadU(d, at<T>(from, 1, step) + row);
    T* out = at<T>(to, row, Columns * sizeof(T));
    if constexpr (Columns == 2) {
      hn::StoreInterleaved2(first, second, d, out);
    } else {
      store_interleaved(first, second, hn::LoadU(d, at<T>(from, 2, step) + row), out);
    }
  }
}

// The reverse of interleave().
template <class T, size_t Rows>
void deinterleave(const MatrixCopy& copy, const byte* from, byte* to, size_t rows, size_t columns) {
  constexpr size_t n = block_lanes<T>;
  if (columns < n || rows != Rows) return copy_elements<T>(copy, from, to, rows, columns);
  const Block<T> d;
  const ptrdiff_t step = copy.target.row;
  for (size_t j = 0; j < columns; j += n) {
    const size_t column = std::min(j, columns - n);
    const T* in = at<T>(from, column, Rows * sizeof(T));
    hn::Vec<Block<T>> lines[Rows];
    if constexpr (Rows == 2) {
      hn::LoadInterleaved2(d, in, lines[0], lines[1]);
    } else {
      hn::LoadInterleaved3(d, in, lines[0], lines[1], lines[2]);
    }
    INLAY_UNROLL for (size_t row = 0; row < Rows; ++row)
        hn::StoreU(lines[row], d, at<T>(to, row, step) + column);
  }
}

template <class T>
Kernel choose_copy(size_t rows, size_t columns, MatrixCopy::Strides from, MatrixCopy::Strides to) {
  if (to.column != 1) return copy_elements<T>;
  if (from.column == 1) return copy_rows;
  if (from.column == 0) return fill_rows<T>;
  if (from.row != 1) return copy_elements<T>;
  const bool interleaves = columns <= 3 && to.row == static_cast<ptrdiff_t>(columns);
  const bool deinterleaves = rows <= 3 && from.column == static_cast<ptrdiff_t>(rows);
  if constexpr (riffles<T>) {
    if (interleaves) return columns == 2 ? interleave<T, 2> : interleave_by_riffles<T, 3>;
    if (deinterleaves) return rows == 2 ? deinterleave_by_riffles<T, 2> : deinterleave_by_riffles<T, 3>;
  } else {
    if (interleaves) return columns == 2 ? interleave<T, 2> : interleave<T, 3>;
    if (deinterleaves) return rows == 2 ? deinterleave<T, 2> : deinterleave<T, 3>;
  }
  return transpose<T>;
}

void gather(const byte* from, std::span<const ptrdiff_t> offsets, size_t bytes, byte* to) {
  with_slice_copy(bytes, [=](const auto& copy_slice) HWY_ATTR {
    for (size_t slice = 0; slice < offsets.size(); ++slice)
      copy_slice(from + offsets[slice], to + slice * bytes, bytes);
  });
}

void scatter(const byte* from, std::span<const ptrdiff_t> offsets, size_t bytes, byte* to) {
  with_slice_copy(bytes, [=](const auto& copy_slice) HWY_ATTR {
    for (size_t slice = 0; slice < offsets.size(); ++slice)
      copy_slice(from + slice * bytes, to + offsets[slice], bytes);
  });
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace inlay::detail::cpu {

MatrixCopy::MatrixCopy(size_t width, size_t rows, size_t columns, Strides from, Strides to) {
  using HWY_NAMESPACE::choose_copy;
  const auto choose = width == 1   ? choose_copy<std::uint8_t>
                      : width == 2 ? choose_copy<std::uint16_t>
                      : width == 4 ? choose_copy<std::uint32_t>
                                   : choose_copy<std::uint64_t>;
  kernel_ = choose(rows, columns, from, to);
  const auto bytes = static_cast<ptrdiff_t>(width);
  source = {from.row * bytes, from.column * bytes};
  target = {to.row * bytes, to.column * bytes};
}

void gather_slices(const std::byte* from, std::span<const ptrdiff_t> offsets, size_t bytes, std::byte* to) {
  HWY_NAMESPACE::gather(from, offsets, bytes, to);
}

void scatter_slices(const std::byte* from, std::span<const ptrdiff_t> offsets, size_t bytes, std::byte* to) {
  HWY_NAMESPACE::scatter(from, offsets, bytes, to);
}

}  // namespace inlay::detail::cpu

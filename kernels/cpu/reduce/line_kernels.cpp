#include "kernels/cpu/reduce/line_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace inlay::detail::cpu {
namespace {

// Integers wrap, so they add up unsigned.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;

size_t line_start(const Lines& lines, size_t line) { return lines.stride == 1 ? line * lines.size : line; }

template <class T>
T extreme_of(const T* line, const Lines& lines, bool largest) {
  using Limits = std::numeric_limits<T>;
  T best = largest ? Limits::lowest() : Limits::max();
  if constexpr (Limits::has_infinity) best = largest ? -Limits::infinity() : Limits::infinity();
  for (size_t i = 0; i < lines.size; ++i) {
    const T x = line[i * lines.stride];
    if ((largest ? x > best : x < best) || std::isnan(x)) best = x;
  }
  return best;
}

template <class T>
void reduce(Reduction reduction, const void* in, const Lines& lines, size_t divisor, void* out) {
  using Quotient = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
  for (size_t index = 0; index < lines.count; ++index) {
    const T* line = static_cast<const T*>(in) + line_start(lines, index);
    T& result = static_cast<T*>(out)[index];
    if (reduction == Reduction::max || reduction == Reduction::min) {
      result = extreme_of(line, lines, reduction == Reduction::max);
      continue;
    }
    Total<T> total = reduction == Reduction::product ? 1 : 0;
    for (size_t i = 0; i < lines.size; ++i) {
      const auto x = static_cast<Total<T>>(line[i * lines.stride]);
      total = reduction == Reduction::product ? total * x : total + x;
    }
    if (divisor == 1 || (divisor == 0 && std::is_integral_v<T>)) {
      result = static_cast<T>(total);
    } else {
      result = static_cast<T>(static_cast<Quotient>(total) / static_cast<Quotient>(divisor));
    }
  }
}

template <class T>
void accumulate(const void* in, const Lines& lines, Accumulation how, void* out) {
  for (size_t index = 0; index < lines.count; ++index) {
    Total<T> total = how.product ? 1 : 0;
    for (size_t i = 0; i < lines.size; ++i) {
      const size_t place = line_start(lines, index) + (how.reverse ? lines.size - 1 - i : i) * lines.stride;
      const auto x = static_cast<Total<T>>(static_cast<const T*>(in)[place]);
      const Total<T> before = total;
      total = how.product ? total * x : total + x;
      static_cast<T*>(out)[place] = static_cast<T>(how.exclusive ? before : total);
    }
  }
}

// An integer that is lower for a better element.
template <class T>
std::int64_t key_of(T x, bool largest) {
  std::int64_t key = 0;
  if constexpr (std::is_integral_v<T>) {
    key = std::int64_t{x};
  } else {
    using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
    const std::int64_t magnitude = std::bit_cast<Bits>(std::abs(x));
    key = std::isnan(x) ? std::numeric_limits<std::int64_t>::max() : std::signbit(x) ? -magnitude : magnitude;
  }
  return largest ? ~key : key;
}

template <class T>
void find_extreme(const void* in, const Lines& lines, bool largest, bool last_of_equals, std::int64_t* out) {
  for (size_t index = 0; index < lines.count; ++index) {
    const T* line = static_cast<const T*>(in) + line_start(lines, index);
    T best = line[0];
    size_t position = 0;
    for (size_t i = 1; i < lines.size; ++i) {
      const T x = line[i * lines.stride];
      if (largest ? x < best : x > best) continue;
      const std::int64_t key = key_of(x, largest);
      const std::int64_t best_key = key_of(best, largest);
      if (key > best_key || (key == best_key && !last_of_equals)) continue;
      best = x;
      position = i;
    }
    out[index] = static_cast<std::int64_t>(position);
  }
}

void sort_first(Ranked* ranking, size_t size, size_t count) {
  const auto before = [](const Ranked& a, const Ranked& b) {
    return a.key == b.key ? a.position < b.position : a.key < b.key;
  };
  // A heap rejects most elements with one comparison, as long as few are wanted.
  if (count <= size / 16) return std::partial_sort(ranking, ranking + count, ranking + size, before);
  std::nth_element(ranking, ranking + count, ranking + size, before);
  std::sort(ranking, ranking + count, before);
}

template <class T>
void rank(const void* in, const Lines& line, bool largest, size_t count, Ranked* ranking) {
  for (size_t i = 0; i < line.size; ++i)
    ranking[i] = {key_of(static_cast<const T*>(in)[i * line.stride], largest), static_cast<std::int64_t>(i)};
  sort_first(ranking, line.size, count);
}

template <class T>
constexpr LineKernels kernels_of{reduce<T>, accumulate<T>, find_extreme<T>, rank<T>};

}  // namespace

const LineKernels* line_kernels(DataType type) {
  switch (type) {
    case DataType::f32: return &kernels_of<float>;
    case DataType::f64: return &kernels_of<double>;
    case DataType::i8: return &kernels_of<std::int8_t>;
    case DataType::u8: return &kernels_of<std::uint8_t>;
    case DataType::i32: return &kernels_of<std::int32_t>;
    case DataType::i64: return &kernels_of<std::int64_t>;
    case DataType::boolean: return &kernels_of<bool>;
    default: return nullptr;
  }
}

}  // namespace inlay::detail::cpu

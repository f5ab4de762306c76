#pragma once

#include <inlay/detail/tensor/data_type.hpp>

#include "kernels/cpu/reduce/axis_kernels.hpp"

// Kernels along one axis that are not vectorised, for floats, integers and booleans.

namespace inlay::detail::cpu {

struct Accumulation {
  bool product = false;
  bool exclusive = false;
  bool reverse = false;
};

// An element's place in a ranking: a lower key comes first, then a lower position.
struct Ranked {
  std::int64_t key;
  std::int64_t position;
};

struct LineKernels {
  // Writes one result for each line. A mean is a sum with a divisor, and integers truncate.
  void (*reduce)(Reduction reduction, const void* in, const Lines& lines, size_t divisor, void* out);
  // Running sums or products.
  void (*accumulate)(const void* in, const Lines& lines, Accumulation how, void* out);
  // The position of each line's largest or smallest element. NaN is larger than any number.
  void (*find_extreme)(const void* in, const Lines& lines, bool largest, bool last_of_equals,
                       std::int64_t* out);
  // Leaves the first `count` of one line's ranking at the start of `ranking`, which has room for all of it.
  void (*rank)(const void* in, const Lines& line, bool largest, size_t count, Ranked* ranking);
};

// Null for a type that has none.
const LineKernels* line_kernels(DataType type);

}  // namespace inlay::detail::cpu

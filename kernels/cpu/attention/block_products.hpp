#pragma once

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

// The products of attention over one block of keys. They read keys and values where they lie.

namespace inlay::detail::cpu {

// Memory that is needed next, to be fetched evenly in the course of a product.
struct Upcoming {
  const void* start = nullptr;
  size_t bytes = 0;
};

// c = a b, or c += a b. The rows of b and c are whole vectors.
struct BlockProduct {
  const float* a;
  ptrdiff_t a_stride;
  ptrdiff_t a_step;  // along the depth
  const void* b;
  ptrdiff_t b_stride;
  float* c;
  size_t c_stride;
  size_t rows;
  size_t depth;
  size_t columns;
  bool adds;
  Upcoming upcoming;
};

// For a few rows.
struct TokenProducts {
  void (*wide)(const BlockProduct& product) = nullptr;
  // c = a b^T. Here the depth is whole vectors, and the columns need not be.
  void (*dots)(const BlockProduct& product) = nullptr;
};

struct BlockProducts {
  // What `tall` and `dots` round the rows and the columns of c up to, at most.
  static constexpr size_t padding = 8;
  static constexpr size_t panel_vectors = 3;

  size_t lanes;
  // For up to `panel_vectors` of columns.
  void (*tall)(const BlockProduct& product);
  // By the type of b. The second is empty where no instruction widens halves.
  TokenProducts of_floats;
  TokenProducts of_halves;
};

const BlockProducts& block_products(Isa isa);

}  // namespace inlay::detail::cpu

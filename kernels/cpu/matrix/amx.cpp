// Intel's AMX. Every tile register has one shape, 16 rows of 16 words, so one configuration serves all
// products. Registers 0 to 3 hold two by two tiles of sums, 4 and 5 hold A, and 6 and 7 hold B.

#include "kernels/cpu/common/prefetch.hpp"
#include "kernels/cpu/matrix/matrix_unit.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr size_t side = 16;
constexpr size_t side_bytes = side * word_bytes;
constexpr size_t tile_bytes = side * side_bytes;
// The vector units finish about so many in the shadow of one step.
constexpr size_t rows_per_step = 8;
constexpr size_t sums_stride = DenseTile::most_vectors * side_bytes;

void configure() {
  struct alignas(64) Configuration {
    std::uint8_t palette = 1;
    std::uint8_t unused[15] = {};
    std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Configuration configuration;
  asm volatile("ldtilecfg (%0)" : : "r"(&configuration) : "memory");
}

// Otherwise the system saves 8 KB at each switch of threads, and the core cannot sleep deeply.
void release() { asm volatile("tilerelease"); }

// GCC 12's intrinsics do not tell the compiler that they touch memory.
template <int Tile>
void load(const std::byte* from, size_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Tile) : "memory");
}

// Passes through the first-level cache without taking the place of A and the sums.
template <int Tile>
void stream(const std::byte* from) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(side_bytes), "i"(Tile) : "memory");
}

template <int Tile>
void store(std::byte* to) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(sums_stride), "i"(Tile) : "memory");
}

template <bool Bytes, int Sums, int A, int B>
void add_products() {
  if constexpr (Bytes) {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  } else {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  }
}

template <bool Bytes>
void multiply(const DenseTile& given) {
  const DenseTile tile = given;
  const bool is_tall = tile.rows > side;
  const bool is_wide = tile.vectors > 1;
  const size_t a_stride = tile.a_stride * word_bytes;
  const size_t fetched = side * tile.ahead_step;
  std::uintptr_t ahead = tile.ahead;
  const auto* a = static_cast<const std::byte*>(tile.a);
  const auto* b = static_cast<const std::byte*>(tile.b);
  const size_t* run = tile.runs;
  asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
  for (size_t k = 0, next_run = 0; k < tile.words;
       k += side, a += side_bytes, b += tile.vectors * tile_bytes) {
    if (run != nullptr && k == next_run) {
      a = static_cast<const std::byte*>(tile.a) + *run++;
      next_run += tile.run_words;
    }
    load<4>(a, a_stride);
    stream<6>(b);
    add_products<Bytes, 0, 4, 6>();
    if (is_wide) {
      stream<7>(b + tile_bytes);
      add_products<Bytes, 1, 4, 7>();
    }
    if (is_tall) {
      load<5>(a + side * a_stride, a_stride);
      add_products<Bytes, 2, 5, 6>();
      if (is_wide) add_products<Bytes, 3, 5, 7>();
    }
    for (size_t byte = -ahead % cache_line_bytes; byte < fetched; byte += cache_line_bytes)
      prefetch(ahead + byte);
    ahead += fetched;
    tile.backlog->finish(rows_per_step);
  }
  tile.backlog->finish();
  auto* const sums = static_cast<std::byte*>(tile.sums);
  store<0>(sums);
  if (is_wide) store<1>(sums + side_bytes);
  if (is_tall) store<2>(sums + side * sums_stride);
  if (is_tall && is_wide) store<3>(sums + side * sums_stride + side_bytes);
}

}  // namespace

// The peaks are 16 and 8 times those of the vector kernels, but gathering and the epilogue are no faster.
constinit const MatrixUnit amx_bf16{.remark = ", bf16, AMX",
                                    .most_rows = 2 * side,
                                    .panels = amx_panels,
                                    .outruns_memory = true,
                                    .walks_runs = true,
                                    .overlaps = true,
                                    .speedup = 6,
                                    .multiply = multiply<false>,
                                    .acquire = configure,
                                    .release = release};
constinit const MatrixUnit amx_int8{.remark = "int8 GEMM, AMX",
                                    .most_rows = 2 * side,
                                    .panels = amx_panels,
                                    .outruns_memory = true,
                                    .walks_runs = true,
                                    .overlaps = true,
                                    .speedup = 3,
                                    .multiply = multiply<true>,
                                    .acquire = configure,
                                    .release = release};

}  // namespace inlay::detail::cpu

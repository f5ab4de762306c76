#pragma once

#include <cstdint>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

// Micro-kernels for the instructions that multiply narrow matrices. They only multiply: their operands are
// dense and their sums go to memory. The caller gathers A, blocks for the caches and applies the epilogue.

namespace inlay::detail::cpu {

// Holds neighbours along the depth, the first lowest: two bfloat16 numbers, or four bytes, which are unsigned
// in A and signed in B. A sum is a float32 or an int32.
inline constexpr size_t word_bytes = 4;

struct DenseTile {
  static constexpr size_t most_vectors = 4;

  // There is room for MatrixUnit::most_rows rows, here and in `sums`, and the unit may use all of it.
  const void* a = nullptr;
  size_t a_stride = 0;  // in words
  size_t rows = 0;
  const void* b = nullptr;  // `words` rows, each with a word for every column
  size_t words = 0;
  size_t vectors = 0;    // of columns
  void* sums = nullptr;  // gets rows that are `most_vectors` apart
  // For each word of the depth, the kernel prefetches here and moves on. It may leave B, so it is no pointer.
  std::uintptr_t ahead = 0;
  size_t ahead_step = 0;
  // For a unit that walks runs, a row of A may be some runs of whole vectors, this many bytes from its start.
  const size_t* runs = nullptr;
  size_t run_words = 0;
};

struct MatrixUnit {
  static constexpr size_t tallest = 32;

  const char* remark;  // for profiles
  size_t most_rows;
  size_t least_rows = 1;        // that keep it busy
  bool reads_vectors = true;    // of A, whose rows must then be padded with zeros
  bool outruns_memory = false;  // so that weights must be on their way all the time
  bool walks_runs = false;
  size_t speedup;  // a guess, over the vector kernels for float32 or bytes
  void (*multiply)(const DenseTile& tile);
  void (*acquire)() = nullptr;
  void (*release)() = nullptr;

  // The calling thread may multiply while this lives.
  class Use {
   public:
    explicit Use(const MatrixUnit& unit) : unit_(unit) {
      if (unit.acquire != nullptr) unit.acquire();
    }
    ~Use() {
      if (unit_.release != nullptr) unit_.release();
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

   private:
    const MatrixUnit& unit_;
  };
};

// Null unless the processor has one that is faster than its vector kernels. These may ask the system for AMX,
// so call them only for a product that would use it.
const MatrixUnit* bf16_unit(Isa isa);
const MatrixUnit* int8_unit(Isa isa);

#ifdef __x86_64__
extern const MatrixUnit avx512_bf16;
extern const MatrixUnit amx_bf16;
extern const MatrixUnit amx_int8;
#elif defined(__aarch64__)
extern const MatrixUnit arm_bf16;
extern const MatrixUnit arm_int8;
#endif

}  // namespace inlay::detail::cpu

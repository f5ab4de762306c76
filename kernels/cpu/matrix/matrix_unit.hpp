#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

// Micro-kernels for the instructions that multiply narrow matrices. They only multiply: their operands are
// dense and their sums go to memory. The caller gathers A, blocks for the caches and applies the epilogue.

namespace inlay::detail::cpu {

// Holds neighbours along the depth, the first lowest: two bfloat16 numbers, or four bytes, which are unsigned
// in A and signed in B. A sum is a float32 or an int32.
inline constexpr size_t word_bytes = 4;

// The rows of a tile's sums that still await their epilogue.
class Backlog {
 public:
  void finish(size_t most = SIZE_MAX) {
    const size_t first = next_;
    next_ += std::min(most, end_ - first);
    if (next_ != first) finish_rows(first, next_);
  }

 protected:
  ~Backlog() = default;
  void await(size_t first, size_t end) {
    next_ = first;
    end_ = end;
  }

 private:
  virtual void finish_rows(size_t first, size_t end) = 0;

  size_t next_ = 0;
  size_t end_ = 0;
};

struct DenseTile {
  static constexpr size_t most_vectors = 4;

  // There is room for MatrixUnit::most_rows rows, here and in `sums`, and the unit may use all of it.
  const void* a = nullptr;
  size_t a_stride = 0;  // in words
  size_t rows = 0;
  const void* b = nullptr;  // one panel
  size_t words = 0;
  size_t vectors = 0;    // of columns
  void* sums = nullptr;  // gets rows that are `most_vectors` apart
  // For each word of the depth, the kernel prefetches here and moves on. It may leave B, so it is no pointer.
  std::uintptr_t ahead = 0;
  size_t ahead_step = 0;
  // For a unit that walks runs, a row of A may be some runs of whole vectors, this many bytes from its start.
  const size_t* runs = nullptr;
  size_t run_words = 0;
  // A unit that overlaps works this off between its steps, and before it writes `sums`.
  Backlog* backlog = nullptr;
};

// How a unit wants B: in panels of some vectors of columns, which zeros pad to whole steps of the depth. A
// step holds all its words for one vector, and then those for the next.
struct PanelShape {
  size_t vectors = DenseTile::most_vectors;
  size_t step_words = 1;

  // Where one word of the depth lies for one vector, counted in vectors, in a panel that is `width` wide.
  constexpr size_t place(size_t word, size_t vector, size_t width) const {
    return (word / step_words * width + vector) * step_words + word % step_words;
  }
};

// AMX reads a tile fastest from adjacent cache lines.
inline constexpr PanelShape amx_panels{.vectors = 2, .step_words = 16};

struct MatrixUnit {
  static constexpr size_t tallest = 32;

  const char* remark;  // for profiles
  size_t most_rows;
  size_t least_rows = 1;  // that keep it busy
  PanelShape panels{};
  bool reads_vectors = true;    // of A, whose rows must then be padded with zeros
  bool outruns_memory = false;  // so that weights must be on their way all the time
  bool walks_runs = false;
  bool overlaps = false;  // with the vector units, so that it takes a backlog
  size_t speedup;         // a guess, over the vector kernels for float32 or bytes
  void (*multiply)(const DenseTile& tile);
  void (*acquire)() = nullptr;
  void (*release)() = nullptr;

  // After a tile has joined its backlog: finishes it now, unless the next tile can do so meanwhile.
  void finish_or_defer(const DenseTile& tile) const {
    if (!overlaps) tile.backlog->finish();
  }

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

// How a work-item's exact sums of bytes start, and how they become results. See gemm_problem.cl.
//
// The core multiplies stored bytes. With zero points za and zb, the sum that is wanted is
// sum(a * b) - za * sum(b - zb) - zb * sum(a). The host defines:
//
//   ROW_SUMS   whether zb is other than zero
//   ENDING     what y is, one of END_*
//
// `bias` begins with a chunk of za, for the padding. Then each four columns have three chunks of terms: their
// -sum(b - zb), their biases and their scales.

#define END_RAW 0    // the sums, where `slopes` has za
#define END_STEPS 1  // bytes, from (sum + bias) * scale
#define END_ADD 2    // such bytes plus those of `residual`, as a quantised Add gives them
#define END_TERMS 3  // what channel_terms.cl makes of the sums, where `slopes` has its table

// Mirrors its namesake on the host. Bounds are in steps, and the zero points of bytes count from the lowest.
typedef struct {
  float2 bounds, add_bounds, add_scales;
  int a_zero_point, b_zero_point, reads_zero_point;
  int y_zero_point;
  float addend_zero_point;
  int unused;
#if ENDING == END_TERMS
  Epilogue epilogue;
#else
  float2 epilogue[4];
#endif
} Integers;

#if ENDING == END_TERMS
BRANCHING void finish_channels(const Epilogue* epilogue, __global const float* table, int channel, Reals sum,
                               __global const RESIDUAL_T* residual, __global Y_T* y, int at) {
  const Terms terms = read_terms(epilogue, table, channel);
  finish(epilogue, &terms, sum, residual, y, at);
}
#endif

// The addend's runs are read along with the first operands.
typedef uint Addends[ITEM_ROWS][ITEM_COLUMNS / 4];

#define TERM_CHUNKS (TILE_COLUMNS / 4 * 3)
#if ASYNC
typedef __local const uint4* TileTerms;
#else
typedef __global const uint4* TileTerms;
#endif

// The table has a tile of slack at its end.
INLINE __global const uint4* terms_of(const Problem* p, Tile tile, __global const BIAS_T* bias) {
  return (__global const uint4*)bias + (1 + (tile.batch.x * p->packed_columns + tile.column) / 4 * 3);
}

// Places outside y read some other element instead, which spares a branch for each.
INLINE void read_addends(const Problem* p, Tile tile, uint item, __global const RESIDUAL_T* residual, Addends addends) {
  UNROLL for (int i = 0; i < ITEM_ROWS && ENDING == END_ADD; ++i) {
    const int offset = max(output_offset(p, tile, row_in_tile(item, i)), 0);
    UNROLL for (int run = 0; run < RUNS; ++run) {
      const int column = tile.column + column_in_tile(item, run);
      __global const RESIDUAL_T* from = residual + (offset + (column < p->columns ? column : 0));
#if RUN == 8
      const uint2 words = *(__global const uint2*)from;
      addends[i][2 * run] = words.x, addends[i][2 * run + 1] = words.y;
#else
      addends[i][run] = *(__global const uint*)from;
#endif
    }
  }
}

#if ROW_SUMS
INLINE void add_rows(__local const uint4* stage, uint item, int* row_sums) {
  UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
    UNROLL for (int chunk = 0; chunk < ROW_CHUNKS; ++chunk) {
      const uint4 words = stage[a_place(row_in_tile(item, i), chunk)];
      const uint ones = 0x01010101;
      row_sums[i] = dot_bytes(words.x, ones, dot_bytes(words.y, ones, row_sums[i]));
      row_sums[i] = dot_bytes(words.z, ones, dot_bytes(words.w, ones, row_sums[i]));
    }
  }
}

INLINE void subtract_rows(const Integers* integers, const int* row_sums, Sums sums) {
  UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
    UNROLL for (int j = 0; j < ITEM_COLUMNS; ++j) sums[i][j] -= integers->b_zero_point * row_sums[i];
  }
}
#endif

#if ENDING == END_STEPS || ENDING == END_ADD
INLINE float4 unfused_product(float4 a, float b) {
#if HAS_PTX
  float x, y, z, w;
  asm("mul.rn.f32 %0, %4, %8; mul.rn.f32 %1, %5, %8; mul.rn.f32 %2, %6, %8; mul.rn.f32 %3, %7, %8;"
      : "=&f"(x), "=&f"(y), "=&f"(z), "=&f"(w)
      : "f"(a.x), "f"(a.y), "f"(a.z), "f"(a.w), "f"(b));
  return (float4)(x, y, z, w);
#else
  return rounded_product4(a, (float4)(b));
#endif
}

INLINE float4 bounded(float4 steps, float2 bounds) { return fmin(fmax(steps, bounds.x), bounds.y); }

INLINE uint to_bytes(const Integers* integers, float4 sums, float4 biases, float4 scales, uint addends) {
  float4 steps = (sums + biases) * scales;
  steps = bounded(steps, integers->bounds);
#if ENDING == END_ADD
  const float4 addend = steps_in(addends, integers->addend_zero_point, PASTE(FLIP_, RESIDUAL_T));
  steps = unfused_product(steps + ROUNDER - ROUNDER, integers->add_scales.x) +
          unfused_product(addend, integers->add_scales.y);
  steps = bounded(steps, integers->add_bounds);
#endif
  return bytes_of(steps, integers->y_zero_point, PASTE(FLIP_, Y_T));
}
#endif

INLINE float4 to_floats(const int* sums) { return (float4)((float)sums[0], (float)sums[1], (float)sums[2], (float)sums[3]); }

INLINE void store_sums(const Problem* p, const Integers* integers, Tile tile, uint item, TileTerms terms,
                       __global const RESIDUAL_T* residual, __global const SLOPE_T* slopes, __global Y_T* y,
                       Addends words, Sums sums) {
  // The host has moved its part of the zero point to the core's signedness.
  const int zero_point = integers->a_zero_point + (ENDING == END_RAW && integers->reads_zero_point ? (int)*slopes : 0);
  UNROLL for (int j = 0; j < ITEM_COLUMNS; j += 4) {
    const TileTerms own = terms + (column_in_tile(item, j / RUN) + j % RUN) / 4 * 3;
    const int4 totals = as_int4(own[0]);
    UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
      int* four = sums[i] + j;
      four[0] += totals.x * zero_point, four[1] += totals.y * zero_point;
      four[2] += totals.z * zero_point, four[3] += totals.w * zero_point;
#if ENDING == END_STEPS || ENDING == END_ADD
      words[i][j / 4] = to_bytes(integers, to_floats(four), as_float4(own[1]), as_float4(own[2]),
                                 ENDING == END_ADD ? words[i][j / 4] : 0);
#endif
    }
  }

  UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
    const int offset = output_offset(p, tile, row_in_tile(item, i));
    UNROLL for (int run = 0; run < RUNS; ++run) {
      const int column = tile.column + column_in_tile(item, run), count = p->columns - column, at = offset + column;
      const int* own = sums[i] + run * RUN;
      const uint* bytes = words[i] + run * RUN / 4;
      if ((offset < 0) | (count <= 0)) continue;
#if ENDING == END_TERMS
      UNROLL for (int e = 0; e < RUN; e += WIDTH) {
        const int channel = tile.batch.x * p->channel_batch_stride + column + e;
#if WIDTH == 4
        if (e < count) finish_channels(&integers->epilogue, slopes, channel, to_floats(own + e), residual, y, at + e);
#else
        if (e < count) finish_channels(&integers->epilogue, slopes, channel, own[e], residual, y, at + e);
#endif
      }
#elif ENDING == END_RAW && ALIGNED_OUTPUT
      UNROLL for (int e = 0; e < RUN; e += 4) *(__global int4*)(y + at + e) = (int4)(own[e], own[e + 1], own[e + 2], own[e + 3]);
#elif ALIGNED_OUTPUT && RUN == 8
      *(__global uint2*)(y + at) = (uint2)(bytes[0], bytes[1]);
#elif ALIGNED_OUTPUT
      *(__global uint*)(y + at) = bytes[0];
#else
      UNROLL for (int e = 0; e < RUN; ++e) {
        if (e < count) y[at + e] = ENDING == END_RAW ? own[e] : bytes[e / 4] >> e % 4 * 8;
      }
#endif
    }
  }
}

#define START_SUMS(first_split)  \
  Addends addends;               \
  int row_sums[ITEM_ROWS] = {0}; \
  clear(sums);                   \
  read_addends(p, tile, item, residual, addends)
#define STORE_SUMS() store_sums(p, &integers, tile, item, terms, residual, slopes, y, addends, sums)

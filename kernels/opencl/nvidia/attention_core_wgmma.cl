// The two products of attention_mma.cl through wgmma.cl, where four warps take 64 queries together. An operand lies in
// local memory as panels of 64 channels, each in the layout of gemm_tensor_layout.cl.

#define WARPS_TOGETHER 4
#define CHUNKS_OF(rows, width) (((width) + 63) / 64 * (rows) * 8)
#define ALIGNMENT 1024
INLINE uint place_of(uint rows, uint width, uint row, uint chunk) {
  return chunk / 8 * rows * 8 + row * 8 + (chunk % 8 ^ row % 8);
}

typedef uint Queries;  // where they are, in chunks
#define HOLD_QUERIES(name, from, first_row, lane) const Queries name = LOCAL_ADDRESS(from) / 16 + (first_row) * 8

#if TEAM_KEYS == 64
#define SCORE_OPERANDS "m64n64k16.f32.f16.f16 {" UP_TO_32 "}, %32, %33, %34"
#define SCORES SUMS_32
#else
#define SCORE_OPERANDS "m64n128k16.f32.f16.f16 {" UP_TO_64 "}, %64, %65, %66"
#define SCORES SUMS_64
#endif

INLINE void score(Queries queries, __local const uint4* keys, int first_key, uint lane, float scores[][TEAM_KEYS / 4]) {
  const uint start = LOCAL_ADDRESS(keys) / 16 + first_key * 8;
  START_MULTIPLIES();
  UNROLL for (int chunk = 0; chunk < KEY_WIDTH / 8; chunk += 2) {
    const ulong a = describe(queries + place_of(QUERIES, 0, 0, chunk)), b = describe(start + place_of(KEYS, 0, 0, chunk));
    if (chunk == 0) {
      asm volatile(SM_90A "wgmma.mma_async.sync.aligned." SCORE_OPERANDS ", 1, 1, 0, 0;"
                   : SCORES(scores[0], scores[1]) : "l"(a), "l"(b), "n"(0));
    } else {
      asm volatile(SM_90A "wgmma.mma_async.sync.aligned." SCORE_OPERANDS ", 1, 1, 0, 0;"
                   : SCORES(scores[0], scores[1]) : "l"(a), "l"(b), "n"(1));
    }
  }
  END_MULTIPLIES();
  AWAIT_MULTIPLIES(0);
  asm volatile("" : SCORES(scores[0], scores[1])::"memory");
}

// The weights come from registers, and a panel of values is read transposed.
#define ADD_PANEL(shape, SUMS, operands)                                                                  \
  asm volatile(SM_90A "wgmma.mma_async.sync.aligned." shape "k16.f32.f16.f16 " operands ", 1, 1, 1, 1;" \
               : SUMS(sums[0] + c, sums[1] + c)                                                           \
               : "r"(a[j].x), "r"(a[j].y), "r"(a[j].z), "r"(a[j].w), "l"(b))
#define SUMS_24(upper, lower) SUMS_16(upper, lower), SUMS_8((upper) + 8, (lower) + 8)

INLINE void pin(float sums[][VALUE_WIDTH / 4]) {
  UNROLL for (int c = 0; c < VALUE_WIDTH / 4; c += 4) asm volatile("" : SUMS_8(sums[0] + c, sums[1] + c)::"memory");
}

INLINE void add_values(const uint4* a, __local const uint4* values, int first_key, uint lane,
                       float sums[][VALUE_WIDTH / 4]) {
  const uint start = LOCAL_ADDRESS(values) / 16 + first_key * 8;
  pin(sums);
  START_MULTIPLIES();
  UNROLL for (int j = 0; j < TEAM_KEYS / 16; ++j) {
    UNROLL for (int c = 0; c < VALUE_WIDTH / 4; c += 16) {
      const ulong b = describe(start + place_of(KEYS, 0, 16 * j, c / 2));
      if (c + 16 <= VALUE_WIDTH / 4) {
        ADD_PANEL("m64n64", SUMS_32, "{" UP_TO_32 "}, {%32, %33, %34, %35}, %36");
        continue;
      }
#if VALUE_WIDTH % 64 == 16
      ADD_PANEL("m64n16", SUMS_8, "{%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11}, %12");
#elif VALUE_WIDTH % 64 == 32
      ADD_PANEL("m64n32", SUMS_16, "{" UP_TO_16 "}, {%16, %17, %18, %19}, %20");
#elif VALUE_WIDTH % 64 == 48
      ADD_PANEL("m64n48", SUMS_24, "{" UP_TO_16 ", %16, %17, %18, %19, %20, %21, %22, %23}, {%24, %25, %26, %27}, %28");
#endif
    }
  }
  END_MULTIPLIES();
  AWAIT_MULTIPLIES(0);
  pin(sums);
}

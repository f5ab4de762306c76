// The core that multiplies with wgmma.cl. The host defines UNFINISHED_ROUNDS: whether a round may start before
// the last has finished.

#define IN_BACKGROUND 1

#if INTEGERS
#define TYPES "k32" PASTE(BYTES_, A_T)
#define MODES ", 1;"
#else
#define TYPES "k16.f32.f16.f16"
#define MODES ", 1, 1, 1, 0, 0;"
#endif

#if WARP_COLUMNS == 32
#define OPERANDS "m64n32" TYPES " {" UP_TO_16 "}, %16, %17"
#define SUMS SUMS_16
#elif WARP_COLUMNS == 64
#define OPERANDS "m64n64" TYPES " {" UP_TO_32 "}, %32, %33"
#define SUMS SUMS_32
#elif WARP_COLUMNS == 96
#define OPERANDS "m64n96" TYPES " {" UP_TO_48 "}, %48, %49"
#define SUMS SUMS_48
#elif WARP_COLUMNS == 128
#define OPERANDS "m64n128" TYPES " {" UP_TO_64 "}, %64, %65"
#define SUMS SUMS_64
#elif WARP_COLUMNS == 160
#define OPERANDS "m64n160" TYPES " {" UP_TO_80 "}, %80, %81"
#define SUMS SUMS_80
#elif WARP_COLUMNS == 192
#define OPERANDS "m64n192" TYPES " {" UP_TO_96 "}, %96, %97"
#define SUMS SUMS_96
#elif WARP_COLUMNS == 256
#define OPERANDS "m64n256" TYPES " {" UP_TO_128 "}, %128, %129"
#define SUMS SUMS_128
#endif

INLINE void multiply(__local const uint4* stage, uint item, Sums sums) {
  const uint leader = GROUP_SIZE == 128 ? 0 : same_in_warp(item / 128) * 128;
  const uint a = LOCAL_ADDRESS(stage) / 16 + warp_row(leader) * ROW_CHUNKS;
  const uint b = LOCAL_ADDRESS(stage) / 16 + A_CHUNKS + warp_column(leader) * ROW_CHUNKS;
  START_MULTIPLIES();
  UNROLL for (int chunk = 0; chunk < ROW_CHUNKS; chunk += 2) {
    UNROLL for (int i = 0; i < ITEM_ROWS; i += 2) {
      asm volatile(SM_90A "wgmma.mma_async.sync.aligned." OPERANDS MODES
                   : SUMS(sums[i], sums[i + 1])
                   : "l"(describe(a + i / 2 * ROW_BLOCK_STEP * ROW_CHUNKS + chunk)),
                     "l"(describe(b + chunk)));
    }
  }
  END_MULTIPLIES();
}

// Keeps the compiler from moving a use of the sums across this point.
INLINE void pin(Sums sums) {
  UNROLL for (int i = 0; i < ITEM_ROWS; i += 2) asm volatile("" : SUMS(sums[i], sums[i + 1])::"memory");
}

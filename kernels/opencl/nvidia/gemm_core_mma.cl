// The tensor core of compute capability 8.0 and later: each warp multiplies with mma.sync.

#define IN_BACKGROUND 0
#define UNFINISHED_ROUNDS 0

#if TF32
#define FORM MMA_TF32
// The instruction drops the low bits, which would shrink every layer's result a little.
INLINE uint round_to_tf32(uint bits) {
  uint rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(as_float(bits)));
  return rounded;
}
INLINE uint4 operand(uint4 v) {
  return (uint4)(round_to_tf32(v.x), round_to_tf32(v.y), round_to_tf32(v.z), round_to_tf32(v.w));
}
#else
#if INTEGERS
#define FORM "m16n8k32.row.col" PASTE(BYTES_, A_T) ".s32"
#else
#define FORM MMA_HALF
#endif
INLINE uint4 operand(uint4 v) { return v; }
#endif

INLINE void multiply(__local const uint4* stage, uint item, Sums sums) {
  const uint lane = item % 32;
  const uint a_row = warp_row(item) + lane % 16;
  const uint b_row = warp_column(item) + lane % 8 + lane / 16 * 8;
  UNROLL for (int chunk = 0; chunk < ROW_CHUNKS; chunk += 2) {
    const uint a = LOCAL_ADDRESS(stage + a_place(a_row, chunk + lane / 16));
    const uint b = LOCAL_ADDRESS(stage + A_CHUNKS + a_place(b_row, chunk + lane / 8 % 2));
    uint4 left[ITEM_ROWS / 2];
    UNROLL for (int i = 0; i < ITEM_ROWS / 2; ++i) left[i] =
        operand(load_matrices(a + i * ROW_BLOCK_STEP * 128));
    UNROLL for (int j = 0; j < ITEM_COLUMNS; j += 4) {
      const uint4 right = operand(load_matrices(b + j * 4 * 128));
      UNROLL for (int i = 0; i < ITEM_ROWS; i += 2) {
        MMA(FORM, sums[i] + j, sums[i + 1] + j, left[i / 2], right.lo);
        MMA(FORM, sums[i] + j + 2, sums[i + 1] + j + 2, left[i / 2], right.hi);
      }
    }
  }
}

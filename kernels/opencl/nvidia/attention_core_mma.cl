// The two products of attention_mma.cl through mma.sync, where each warp works alone.

#define WARPS_TOGETHER 1
// In 16-byte chunks. Odd pitches spread neighbouring rows over the banks.
#define PITCH(width) ((width) / 8 + 1)
#define CHUNKS_OF(rows, width) ((rows) * PITCH(width))
#define ALIGNMENT 16
INLINE uint place_of(uint rows, uint width, uint row, uint chunk) { return row * PITCH(width) + chunk; }

#define HOLD_QUERIES(name, from, first_row, lane)                                                            \
  uint4 name[KEY_WIDTH / 16];                                                                                \
  UNROLL for (int step = 0; step < KEY_WIDTH / 16; ++step) name[step] =                                      \
      load_matrices(LOCAL_ADDRESS(from + place_of(QUERIES, KEY_WIDTH, first_row + lane % 16, step * 2 + lane / 16)))

INLINE void score(const uint4* queries, __local const uint4* keys, int first_key, uint lane,
                  float scores[][TEAM_KEYS / 4]) {
  const uint start = LOCAL_ADDRESS(keys + place_of(KEYS, KEY_WIDTH, first_key + lane % 8 + lane / 16 * 8, lane / 8 % 2));
  UNROLL for (int j = 0; j < TEAM_KEYS / 4; ++j) scores[0][j] = scores[1][j] = 0.0f;
  UNROLL for (int step = 0; step < KEY_WIDTH / 16; ++step) {
    UNROLL for (int j = 0; j < TEAM_KEYS / 4; j += 4) {
      const uint4 b = load_matrices(start + place_of(KEYS, KEY_WIDTH, j * 4, step * 2) * 16);
      MMA(MMA_HALF, scores[0] + j, scores[1] + j, queries[step], b.lo);
      MMA(MMA_HALF, scores[0] + j + 2, scores[1] + j + 2, queries[step], b.hi);
    }
  }
}

INLINE void add_values(const uint4* weights, __local const uint4* values, int first_key, uint lane,
                       float sums[][VALUE_WIDTH / 4]) {
  const uint start = LOCAL_ADDRESS(values + place_of(KEYS, VALUE_WIDTH, first_key + lane % 16, lane / 16));
  UNROLL for (int j = 0; j < TEAM_KEYS / 4; j += 4) {
    const uint4 a = weights[j / 4];
    UNROLL for (int c = 0; c < VALUE_WIDTH / 4; c += 4) {
      const uint4 b = load_matrices_transposed(start + place_of(KEYS, VALUE_WIDTH, j * 4, c / 2) * 16);
      MMA(MMA_HALF, sums[0] + c, sums[1] + c, a, b.lo);
      MMA(MMA_HALF, sums[0] + c + 2, sums[1] + c + 2, a, b.hi);
    }
  }
}

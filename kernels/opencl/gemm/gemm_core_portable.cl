// The OpenCL 1.2 core: fp32 multiply-adds on a tile of registers.
// Local memory holds 16-byte chunks of floats: `a` by rows, then `b` by depth.
// With INTEGERS, four bytes along the depth take the place of a float, and dot_bytes that of a multiply-add.

#define RUN 4
#define WORD (INTEGERS ? 4 : 1)
#define CHUNK (4 * WORD)
#define ROW_CHUNKS (TILE_DEPTH / CHUNK)
#define ROW_PITCH (ROW_CHUNKS + 1)  // spreads neighbouring rows over the banks
#define A_CHUNKS (TILE_ROWS * ROW_PITCH)
#define B_CHUNKS (TILE_DEPTH * TILE_COLUMNS / CHUNK)
#define IN_BACKGROUND 0
#define UNFINISHED_ROUNDS 0

#define ITEMS_DOWN (TILE_ROWS / ITEM_ROWS)
#define ITEMS_ACROSS (TILE_COLUMNS / ITEM_COLUMNS)
#define LANES_ACROSS (ITEMS_ACROSS < 8 ? ITEMS_ACROSS : 8)

// Work-items go down in pairs and then across, so that neighbours share what they read of both operands.
INLINE int item_down(uint item) { return item % 2 + item / (2 * LANES_ACROSS) % (ITEMS_DOWN / 2) * 2; }
INLINE int item_across(uint item) {
  return item / 2 % LANES_ACROSS + item / (LANES_ACROSS * ITEMS_DOWN) * LANES_ACROSS;
}
INLINE int row_in_tile(uint item, int i) { return item_down(item) + i * ITEMS_DOWN; }
INLINE int column_in_tile(uint item, int run) { return (item_across(item) + run * ITEMS_ACROSS) * RUN; }

INLINE int a_place(uint row, uint chunk) { return row * ROW_PITCH + chunk; }

// Packed `b` is [depth][columns], with each pair of columns of floats swapped. A sum and its factor from `b` then
// lie in an odd and an even register, which NVIDIA's two register banks can read in the same cycle.
INLINE int b_tile_offset(int column) { return column * WORD; }
INLINE int b_element_offset(int k, int column, int packed_columns) { return k * packed_columns + (column ^ 1); }
INLINE int b_chunk_offset(uint chunk, int packed_columns) {
  return (chunk / (TILE_COLUMNS / 4) * packed_columns + chunk % (TILE_COLUMNS / 4) * 4) * WORD;
}

#if INTEGERS
INLINE void multiply(__local const uint4* stage, uint item, Sums sums) {
  __local const uint4* a = stage + item_down(item) * ROW_PITCH;
  __local const uint4* b = stage + A_CHUNKS + item_across(item);
#pragma unroll 1
  for (int chunk = 0; chunk < ROW_CHUNKS; ++chunk) {
    UNROLL for (int run = 0; run < ITEM_COLUMNS / RUN; ++run) {
      uint4 right[4];
      UNROLL for (int k = 0; k < 4; ++k) right[k] = b[(chunk * 4 + k) * (TILE_COLUMNS / 4) + run * ITEMS_ACROSS];
      UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
        const uint4 words = a[i * ITEMS_DOWN * ROW_PITCH + chunk];
        const uint left[4] = {words.x, words.y, words.z, words.w};
        int* to = sums[i] + run * RUN;
        UNROLL for (int k = 0; k < 4; ++k) {
          to[0] = dot_bytes(left[k], right[k].x, to[0]), to[1] = dot_bytes(left[k], right[k].y, to[1]);
          to[2] = dot_bytes(left[k], right[k].z, to[2]), to[3] = dot_bytes(left[k], right[k].w, to[3]);
        }
      }
    }
  }
}
#else
INLINE uint4 to_chunk(const float* values) {
  return as_uint4((float4)(values[0], values[1], values[2], values[3]));
}

INLINE void multiply(__local const uint4* stage, uint item, Sums sums) {
  __local const float4* a = (__local const float4*)stage + item_down(item) * ROW_PITCH;
  __local const float4* b = (__local const float4*)stage + A_CHUNKS + item_across(item);
  // AMD's compiler would start all the reads of an unrolled round at once, and run out of registers.
#if HAS_PTX
#pragma unroll
#else
#pragma unroll 1
#endif
  for (int chunk = 0; chunk < ROW_CHUNKS; ++chunk) {
    float left[ITEM_ROWS][CHUNK];
    UNROLL for (int i = 0; i < ITEM_ROWS; ++i) spread(a[i * ITEMS_DOWN * ROW_PITCH + chunk], left[i]);
    UNROLL for (int k = 0; k < CHUNK; ++k) {
      float right[ITEM_COLUMNS];
      UNROLL for (int j = 0; j < ITEM_COLUMNS; j += RUN) {
        spread(b[(chunk * CHUNK + k) * (TILE_COLUMNS / CHUNK) + j / RUN * ITEMS_ACROSS], right + j);
      }
      UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
        UNROLL for (int step = 0; step < ITEM_COLUMNS; ++step) {
          // Back and forth, so that each multiplication shares an operand with the one before.
          const int j = i % 2 == 0 ? step : ITEM_COLUMNS - 1 - step;
          sums[i][j] = mad(left[i][k], right[j ^ 1], sums[i][j]);
        }
      }
    }
  }
}
#endif

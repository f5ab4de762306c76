// What the two tensor cores share. Both operands lie in local memory as rows of 128 bytes along
// the depth, with chunk c of row r at place c ^ (r % 8), so eight rows can be read at once.
// Packed `b` is [round][column][128 bytes], already in that order. Its columns are shuffled within
// each 32, so that a lane's sums are runs of eight neighbouring columns.

#define RUN 8
#define ROW_CHUNKS 8
#define CHUNK (TILE_DEPTH / ROW_CHUNKS)
#define A_CHUNKS (TILE_ROWS * ROW_CHUNKS)
#define B_CHUNKS (TILE_COLUMNS * ROW_CHUNKS)
#define TF32 (CHUNK == 4)

#define WARP_COLUMNS (ITEM_COLUMNS * 4)
#define WARPS_DOWN (TILE_ROWS / (ITEM_ROWS * 8))

INLINE int warp_column(uint item) { return item / 32 / WARPS_DOWN * WARP_COLUMNS; }
INLINE int column_in_tile(uint item, int run) { return warp_column(item) + run * 32 + item % 4 * RUN; }

// Warps take turns, 16 rows each.
#define ROW_BLOCK_STEP (WARPS_DOWN * 16)
INLINE int warp_row(uint item) { return item / 32 % WARPS_DOWN * 16; }
INLINE int row_in_tile(uint item, int i) {
  return warp_row(item) + i / 2 * ROW_BLOCK_STEP + i % 2 * 8 + item % 32 / 4;
}

INLINE int a_place(uint row, uint chunk) { return row * ROW_CHUNKS + (chunk ^ row % 8); }
INLINE int b_tile_offset(int column) { return column * TILE_DEPTH; }
INLINE int b_element_offset(int k, int column, int packed_columns) {
  const int row = (column & ~30) | (column & 6) << 2 | (column & 24) >> 2;
  return (k / TILE_DEPTH * packed_columns + row) * TILE_DEPTH + (k % TILE_DEPTH ^ row % 8 * CHUNK);
}
INLINE int b_chunk_offset(uint chunk, int packed_columns) { return chunk * CHUNK; }

// With GATED, the first half of a warp's columns is the first matrix's, and the other half the second's. Where a half
// is no multiple of 32, its columns are shuffled again within each 16, and a lane's sums are runs of four.
#define GATED_RUN (WARP_COLUMNS % 64 == 0 ? 8 : 4)

// Where a matrix has a chunk of the tile that starts at `column`.
INLINE int gated_offset(int column, uint chunk) {
  if (GATED_RUN == 8) return b_tile_offset(column) + chunk * CHUNK;
  const uint row = chunk / ROW_CHUNKS;
  return b_element_offset((chunk ^ row) % 8 * CHUNK, column + ((row & ~14) | (row & 6) << 1 | (row & 8) >> 2), 0);
}

#if !INTEGERS
INLINE uint4 to_chunk(const float* v) {
#if TF32
  return as_uint4((float4)(v[0], v[1], v[2], v[3]));
#else
  return (uint4)(pack_halves(v[0], v[1]), pack_halves(v[2], v[3]), pack_halves(v[4], v[5]),
                 pack_halves(v[6], v[7]));
#endif
}
#endif

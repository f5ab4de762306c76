// The cores that use no local memory and no barrier: a work-item reads its own operands, and leaves their
// sharing to the caches. `b` is packed as for the portable core. The host defines at most one of these as 1:
//
//   HALF_PRODUCTS  a step's products are made and added as halves, and only its sums as floats
//   B_AS_IMAGE     `b` is read through an image, with a pixel for four columns
//   BROADCASTS     a subgroup of FEWEST_LANES shares 8 rows, and each lane reads one chunk of a step for all

#define RUN 4
#define CHUNK 4
#define IN_BACKGROUND 0
#define ITEMS_ACROSS (TILE_COLUMNS / ITEM_COLUMNS)

INLINE int row_in_tile(uint item, int i) { return item / ITEMS_ACROSS * ITEM_ROWS + i; }
INLINE int column_in_tile(uint item, int run) { return item % ITEMS_ACROSS * RUN; }
INLINE int b_element_offset(int k, int column, int packed_columns) { return k * packed_columns + (column ^ 1); }

#if HALF_PRODUCTS
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half Factor;
typedef half4 Factors;
#define READ_FACTORS(T, from, at) as_half4(*(__global const uint2*)((from) + (at)))
#else
typedef float Factor;
typedef float4 Factors;
#define READ_FACTORS LOAD4
#endif

#if B_AS_IMAGE
#define AND_CORE_ARGUMENTS , __read_only image1d_buffer_t b_image
#define B_PARAMETERS __read_only image1d_buffer_t b, int b_at
#define B_OPERAND b_image, (uint)offsets.of[2] / sizeof(B_T)
#define READ_B(at) read_imagef(b, (int)((uint)(at) / 4))
#else
#define AND_CORE_ARGUMENTS
#define B_PARAMETERS __global const B_T *b, int b_at
#define B_OPERAND b, 0
#define READ_B(at) READ_FACTORS(B_T, b, at)
#endif

#if BROADCASTS
#define STEP_CHUNKS (FEWEST_LANES / ITEM_ROWS)
#define GATHERED_ROWS 1
#define GATHERED_ROW(item, i) row_in_tile(item, item % FEWEST_LANES / STEP_CHUNKS)
#define LEFT(i, k) sub_group_broadcast(element_of(chunks[0], k), STEP_CHUNKS * (i) + chunk)
#else
#define STEP_CHUNKS (HALF_PRODUCTS ? 2 : 1)
#define GATHERED_ROWS ITEM_ROWS
#define GATHERED_ROW row_in_tile
#define LEFT(i, k) element_of(chunks[i], k)
#endif

INLINE Factor element_of(Factors v, int i) { return i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w; }

INLINE void gather_chunks(const Problem* p, __global const A_T* a, const Window* windows, uint k, Factors* to) {
  Tap taps[CHUNK];
  UNROLL for (int e = 0; e < (GATHER == GATHER_ELEMENTS ? CHUNK : 1); ++e) taps[e] = find_tap(p, k + e);
  UNROLL for (int i = 0; i < GATHERED_ROWS; ++i) {
#if GATHER == GATHER_VECTORS
    to[i] = (Factors)(0);
    if (inside(p, windows[i], taps[0])) to[i] = READ_FACTORS(A_T, a, windows[i].offset + taps[0].offset);
#else
    Factor v[CHUNK];
    UNROLL for (int e = 0; e < CHUNK; ++e) v[e] = gather_element(p, a, windows[i], taps[e]);
    to[i] = (Factors)(v[0], v[1], v[2], v[3]);
#endif
  }
}

// Adds the rounds from `first` to `end`. Packed `b` has whole rounds, and a tile of slack at its end.
INLINE void multiply(const Problem* p, Tile tile, uint item, int first, int end, __global const A_T* a,
                     B_PARAMETERS, Sums sums) {
  a += dot2(tile.batch, p->a_batch_strides);
  b_at += dot2(tile.batch, p->b_batch_strides) + tile.column + column_in_tile(item, 0) +
          first * TILE_DEPTH * p->packed_columns;
  Window windows[GATHERED_ROWS];
  UNROLL for (int i = 0; i < GATHERED_ROWS; ++i) {
    // Rows past the end repeat the last; their sums are never stored.
    windows[i] = find_window(p, min(tile.row + GATHERED_ROW(item, i), p->rows - 1));
  }
#pragma unroll 1
  for (int start = first * TILE_DEPTH; start < min(end * TILE_DEPTH, p->depth); start += STEP_CHUNKS * CHUNK) {
    Factors chunks[GATHERED_ROWS], parts[ITEM_ROWS];
    UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
      parts[i] = HALF_PRODUCTS ? (Factors)(0) : (Factors)(sums[i][1], sums[i][0], sums[i][3], sums[i][2]);
    }
    if (BROADCASTS) gather_chunks(p, a, windows, start + item % STEP_CHUNKS * CHUNK, chunks);
    UNROLL for (int chunk = 0; chunk < STEP_CHUNKS; ++chunk) {
      if (!BROADCASTS) gather_chunks(p, a, windows, start + chunk * CHUNK, chunks);
      UNROLL for (int k = 0; k < CHUNK; ++k, b_at += p->packed_columns) {
        const Factors right = READ_B(b_at);
        UNROLL for (int i = 0; i < ITEM_ROWS; ++i) parts[i] += LEFT(i, k) * right;
      }
    }
    UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
      UNROLL for (int j = 0; j < RUN; ++j) {
        const float part = element_of(parts[i], j ^ 1);
        sums[i][j] = HALF_PRODUCTS ? sums[i][j] + part : part;
      }
    }
  }
}

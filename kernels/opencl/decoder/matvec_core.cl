// Multiplies a vector by rows of matrices (matrix.cl) at the speed of memory. A team of work-items (team.cl) takes
// two rows, a chunk for each member in turn, while the vector waits in local memory. The host defines:
//
//   GROUP_SIZE    of a work-group
//   TILE          how much of the vector local memory holds
//   AHEAD         how many chunks of each row a work-item has on their way
//   X_T, ALIGNED  the vector's type, and whether it comes in aligned fours
//   NORMED        whether it passes an RMS norm first, whose scales are GAIN_T

#define QUADS (CHUNK / 4)
#define GRANULES (CODED ? CHUNK / GRANULE : 1)
// Local memory has the first quad of every chunk, then the second, so that neighbours read neighbours.
#define PITCH (TILE / CHUNK + 1)
#define MOST_STAGED (AHEAD == 1 ? 1 : NORMED ? 4 : 8)
#define STAGED_AT_ONCE (TILE / 4 / GROUP_SIZE < MOST_STAGED ? TILE / 4 / GROUP_SIZE : MOST_STAGED)

// How many calls of fetch the cache is ahead.
#define SENT_FOR 2

#define ADD(a, b) ((a) + (b))

typedef struct {
  Matrix matrices[2];
  uint rows[2];
} RowPair;

// One chunk of both rows.
typedef struct {
  uint4 chunks[2];
  Terms terms[2][GRANULES];
} Fetched;

// Starts reading a work-item's next AHEAD chunks, from `first` on. It then waits for all at once, since
// a GPU counts the loads that are under way, and cannot wait for only the oldest.
INLINE void fetch(const MatrixSizes* sizes, const RowPair* pair, Team team, int first, int end, Fetched* to) {
  UNROLL for (int i = 0; i < AHEAD; ++i) {
    const int chunk = min(first + i * team.size, end - 1);
    UNROLL for (int r = 0; r < 2; ++r) {
      to[i].chunks[r] = *chunk_at(sizes, pair->matrices[r], pair->rows[r], chunk);
      UNROLL for (int g = 0; g < GRANULES; ++g) {
        to[i].terms[r][g] =
            read_terms(sizes, pair->matrices[r], pair->rows[r], block_of(sizes, chunk * CHUNK + g * GRANULE));
      }
    }
  }
}

// Has the cache fetch a work-item's chunks from `first` on, as many as it reads in `turns` calls of fetch.
INLINE void send_for(const MatrixSizes* sizes, const RowPair* pair, Team team, int first, int turns) {
#if HAS_PTX
  const int end = min(first + turns * AHEAD * team.size, sizes->row_chunks);
  for (int chunk = first; chunk < end; chunk += team.size) {
    UNROLL for (int r = 0; r < 2; ++r) PREFETCH(chunk_at(sizes, pair->matrices[r], pair->rows[r], chunk));
  }
#endif
}

INLINE float2 multiply(const MatrixSizes* sizes, const RowPair* pair, int chunk, const Fetched* from,
                       __local const float4* x, float2 sums) {
  UNROLL for (int g = 0; g < GRANULES; ++g) {
    const uint block = block_of(sizes, chunk * CHUNK + g * GRANULE);
    float4 parts[2] = {(float4)(0.0f), (float4)(0.0f)};
    UNROLL for (int i = g * QUADS / GRANULES; i < (g + 1) * QUADS / GRANULES; ++i) {
      const float4 four = x[i * PITCH];
      UNROLL for (int r = 0; r < 2; ++r) {
        const float zero_point = zero_point_of(from->terms[r][g], block);
        parts[r] = mad(quad_of(pair->matrices[r], from->chunks[r], i, zero_point), four, parts[r]);
      }
    }
    sums.x = mad((parts[0].x + parts[0].y) + (parts[0].z + parts[0].w), scale_of(from->terms[0][g]), sums.x);
    sums.y = mad((parts[1].x + parts[1].y) + (parts[1].z + parts[1].w), scale_of(from->terms[1][g]), sums.y);
  }
  return sums;
}

// Places past the end repeat what is before them, which spares a branch around each load.
#if ALIGNED
#define READ_QUAD(T, from, k, depth) LOAD4(T, from, min(k, (depth)-4))
#else
#define READ_QUAD(T, from, k, depth)                                                      \
  (float4)(LOAD(T, from, min(k, (depth)-1)), LOAD(T, from, min((k) + 1, (depth)-1)), \
           LOAD(T, from, min((k) + 2, (depth)-1)), LOAD(T, from, min((k) + 3, (depth)-1)))
#endif

// Copies the vector's part for `count` chunks from `first` on, and zeros after it. Gives this work-item's sum of
// its squares.
INLINE float stage(__local float4* to, __global const X_T* x, __global const GAIN_T* gains, int depth, int first,
                   int count) {
  float4 squares = 0.0f;
  for (int base = get_local_id(0); base < count * QUADS; base += STAGED_AT_ONCE * GROUP_SIZE) {
    float4 quads[STAGED_AT_ONCE], factors[STAGED_AT_ONCE];
    UNROLL for (int i = 0; i < STAGED_AT_ONCE; ++i) {
      const int k = first * CHUNK + (base + i * GROUP_SIZE) * 4;
      quads[i] = READ_QUAD(X_T, x, k, depth);
      factors[i] = NORMED ? READ_QUAD(GAIN_T, gains, k, depth) : (float4)(1.0f);
    }
    UNROLL for (int i = 0; i < STAGED_AT_ONCE; ++i) {
      const uint place = base + i * GROUP_SIZE;
      const int4 exists = (int)(first * CHUNK + place * 4) + (int4)(0, 1, 2, 3) < depth;
      squares += select((float4)(0.0f), quads[i] * quads[i], exists);
      to[place % QUADS * PITCH + place / QUADS] = select((float4)(0.0f), quads[i] * factors[i], exists);
    }
  }
  return (squares.x + squares.y) + (squares.z + squares.w);
}

INLINE int tile_end(const MatrixSizes* sizes, int first) { return min(first + TILE / CHUNK, sizes->row_chunks); }

// Starts the reads for the tile of chunks from `first` on. Those of the first tile need not wait for the vector.
INLINE void start_tile(const MatrixSizes* sizes, const RowPair* pair, Team team, int first, Fetched* fetched) {
  fetch(sizes, pair, team, first + team.member, tile_end(sizes, first), fetched);
  send_for(sizes, pair, team, first + team.member + AHEAD * team.size, SENT_FOR);
}

#define DECLARE_LOCAL_MEMORY() \
  __local float4 vector[QUADS * PITCH];  \
  __local float shared[3 * GROUP_SIZE]

// Gives every member both products. The whole work-group must get here, after starting the first tile.
INLINE float2 multiply_rows(const MatrixSizes* sizes, const RowPair* pair, Team team, Fetched* fetched,
                            __global const X_T* x, __global const GAIN_T* gains, float epsilon,
                            __local float4* vector, __local float* shared) {
  float2 sums = 0.0f;
  float squares = 0.0f;
  for (int first = 0; first < sizes->row_chunks; first += TILE / CHUNK) {
    const int end = tile_end(sizes, first);
    if (first > 0) start_tile(sizes, pair, team, first, fetched);
    squares += stage(vector, x, gains, sizes->depth, first, end - first);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int base = first + team.member; base < end;) {
      UNROLL for (int i = 0; i < AHEAD; ++i) {
        const int chunk = base + i * team.size;
        if (chunk < end) sums = multiply(sizes, pair, chunk, fetched + i, vector + (chunk - first), sums);
      }
      base += AHEAD * team.size;
      if (base >= end) break;
      fetch(sizes, pair, team, base, end, fetched);
      send_for(sizes, pair, team, base + SENT_FOR * AHEAD * team.size, 1);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  float upper = sums.x, lower = sums.y;
  COMBINE_FLOATS(team, shared, upper, ADD)
  COMBINE_FLOATS(team, (shared + GROUP_SIZE), lower, ADD)
#if NORMED
  const Team all = {0, get_local_id(0), GROUP_SIZE, 0, 1};
  COMBINE_FLOATS(all, (shared + 2 * GROUP_SIZE), squares, ADD)
  return (float2)(upper, lower) * rsqrt(squares / sizes->depth + epsilon);
#else
  return (float2)(upper, lower);
#endif
}

INLINE Team team_of_size(int size_log2) {
  const int item = get_local_id(0);
  const Team team = {item >> size_log2, item & ((1 << size_log2) - 1), 1 << size_log2, size_log2, 1};
  return team;
}

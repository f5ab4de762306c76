// Moves the heads of new tokens, turning them on the way: rotary embedding, appending to a cache, or both. One
// launch makes up to three such moves, as for a layer's q, k and v. The host defines X_T, COS_T and SIN_T, and Y_T
// and CACHE_T for the two kinds of result. With HALF_COPIES, what goes into a cache is also stored as half.
// A work-item takes WIDTH neighbouring pairs of a head's elements, for RUN tokens.

// These mirror their namesakes on the host.
typedef struct {
  Divisor pairs, heads, runs;
  int4 x_strides, y_strides;     // batch, token, head, channel
  int first_item, width, turned_pairs;
  int last_start;  // or -1 if y is no cache
  int has_start;   // otherwise the rows go last
  int copy_offset, tokens, unused;
} HeadMove;

typedef struct {
  HeadMove moves[3];
  int items, interleaved, angle_batch_stride, starts_stride;
  int fault_code, unused[3];
} HeadMoves;

typedef struct {
  int batch, token, pair;
  int x[2], y[2];  // of the two halves of its elements, as if the start were zero
  int turned_pairs, last_start, has_start, copy_offset;
  int count, x_step, y_step;  // of the tokens
} Pair;

BRANCHING Pair find_pair(const HeadMove* move, uint item, bool interleaved) {
  Pair found;
  item -= move->first_item;
  found.pair = peel(&item, move->pairs) * WIDTH;
  const int head = peel(&item, move->heads);
  found.token = peel(&item, move->runs) * RUN;
  found.count = min(move->tokens - found.token, RUN);
  found.batch = item;
  const bool apart = found.pair < move->turned_pairs && !interleaved;
  const int first = apart ? found.pair : 2 * found.pair;
  const int second = apart ? move->turned_pairs + found.pair : min(first + WIDTH, move->width - 1);
  const int4 from = move->x_strides, to = move->y_strides;
  const int x = found.batch * from.x + found.token * from.y + head * from.z;
  const int y = found.batch * to.x + found.token * to.y + head * to.z;
  found.x[0] = x + first * from.w, found.x[1] = x + second * from.w;
  found.y[0] = y + first, found.y[1] = y + second;
  found.turned_pairs = move->turned_pairs, found.last_start = move->last_start;
  found.x_step = from.y, found.y_step = to.y;
  found.has_start = move->has_start, found.copy_offset = move->copy_offset;
  return found;
}

INLINE void rotate_pairs(Reals* v, Reals cosine, Reals sine, bool interleaved) {
  Reals a = v[0], b = v[1];
#if WIDTH == 4
  if (interleaved) a = (float4)(v[0].even, v[1].even), b = (float4)(v[0].odd, v[1].odd);
#endif
  const Reals first = a * cosine - b * sine, second = a * sine + b * cosine;
  v[0] = first, v[1] = second;
#if WIDTH == 4
  if (interleaved) v[0] = (float4)(first.lo, second.lo).xzyw, v[1] = (float4)(first.hi, second.hi).xzyw;
#endif
}

#define STORE_PAIR(T, to) WIDE(STORE)(T, to, pair.y[0], both[i][0]), WIDE(STORE)(T, to, pair.y[1], both[i][1]);

#define TAKE_MOVE(number)                                      \
  {                                                            \
    pair = find_pair(all.moves + number, item, all.interleaved); \
    y = BUNDLED_START(y##number, y0, number);                  \
    x = BUNDLED_START(x##number, y0, 3 + number);              \
  }

__kernel void move_heads(HANDLE(y0), HANDLE(y1), HANDLE(y2), HANDLE(x0), HANDLE(x1), HANDLE(x2), HANDLE(cosines),
                         HANDLE(sines), HANDLE(starts), HANDLE(fault), HANDLE(copies), Offsets offsets, HeadMoves all) {
  OPEN_BUNDLED(const COS_T, cosines, y0, 6);
  OPEN_BUNDLED(const SIN_T, sines, y0, 7);
  OPEN_BUNDLED(const long, starts, y0, 8);
  OPEN_BUNDLED(int, fault, y0, 9);
  OPEN_BUNDLED(f16, copies, y0, 10);
  const int item = get_global_id(0);
  Pair pair;
  __global uchar *x, *y;
#if HAS_PTX
  if (item >= all.moves[2].first_item) TAKE_MOVE(2)
  else if (item >= all.moves[1].first_item) TAKE_MOVE(1)
  else TAKE_MOVE(0)
#else
  // With branches, Intel's CPU runtime gives all the work-items of a SIMD vector the same move's pointers.
  const int move = item >= all.moves[2].first_item ? 2 : item >= all.moves[1].first_item;
  // Mesa 22 ends the process if an argument is indexed.
  pair = find_pair(all.moves, item, all.interleaved);
  if (move == 1) pair = find_pair(all.moves + 1, item, all.interleaved);
  if (move == 2) pair = find_pair(all.moves + 2, item, all.interleaved);
  y = move == 2 ? y2_base : move ? y1_base : 0, x = move == 2 ? x2_base : move ? x1_base : x0_base;
  y = (y ? y : y0_base) + (move == 2 ? offsets.of[2] : move ? offsets.of[1] : offsets.of[0]);
  x = (x ? x : y0_base) + (move == 2 ? offsets.of[5] : move ? offsets.of[4] : offsets.of[3]);
#endif
  AWAIT_EARLIER_LAUNCHES();
  if (item >= all.items) return;

  const long start = pair.has_start ? starts[pair.batch * all.starts_stride] : max(pair.last_start, 0);
  Reals both[RUN][2], cosine[RUN], sine[RUN];
  UNROLL for (int i = 0; i < RUN; ++i) {
    const int token = min(i, pair.count - 1);
    __global const X_T* from = (__global const X_T*)x + token * pair.x_step;
    both[i][0] = WIDE(LOAD)(X_T, from, pair.x[0]), both[i][1] = WIDE(LOAD)(X_T, from, pair.x[1]);
    const int angle = pair.batch * all.angle_batch_stride + (pair.token + token) * pair.turned_pairs + pair.pair;
    cosine[i] = sine[i] = 0.0f;
    if (pair.pair < pair.turned_pairs)
      cosine[i] = WIDE(LOAD)(COS_T, cosines, angle), sine[i] = WIDE(LOAD)(SIN_T, sines, angle);
  }
  if (start < 0 || start > max(pair.last_start, 0)) {
    *fault = all.fault_code;
    return;
  }
  UNROLL for (int i = 0; i < RUN; ++i) {
    if (i >= pair.count) continue;
    if (pair.pair < pair.turned_pairs) rotate_pairs(both[i], cosine[i], sine[i], all.interleaved);
    const int at = ((int)start + i) * pair.y_step;
    if (pair.last_start < 0) {
      STORE_PAIR(Y_T, (__global Y_T*)y + at)
    } else {
      STORE_PAIR(CACHE_T, (__global CACHE_T*)y + at)
      if (HALF_COPIES && pair.copy_offset >= 0) STORE_PAIR(f16, copies + (pair.copy_offset + at))
    }
  }
}

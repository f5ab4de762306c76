// Moves the heads of new tokens, turning them on the way: rotary embedding, appending to a cache, or both. One
// launch makes up to three such moves, as for a layer's q, k and v. The host defines X_T, COS_T and SIN_T, and Y_T
// and CACHE_T for the two kinds of result.

// These mirror their namesakes on the host.
typedef struct {
  Divisor pairs, heads, tokens;  // a work-item takes two elements of a head
  int4 x_strides, y_strides;     // batch, token, head, channel
  int first_item, width, turned_pairs;
  int last_start;  // or -1 if y is no cache
} HeadMove;

typedef struct {
  HeadMove moves[3];
  int items, interleaved, angle_batch_stride, starts_stride;
  int fault_code, unused[3];
} HeadMoves;

typedef struct {
  int batch, token, pair;
  int x[2], y[2];  // of the two elements, as if the start were zero
  int turned_pairs, last_start, token_stride;
} Pair;

BRANCHING Pair find_pair(const HeadMove* move, uint item, bool interleaved) {
  Pair found;
  item -= move->first_item;
  found.pair = peel(&item, move->pairs);
  const int head = peel(&item, move->heads);
  found.token = peel(&item, move->tokens);
  found.batch = item;
  const bool apart = found.pair < move->turned_pairs && !interleaved;
  const int first = apart ? found.pair : 2 * found.pair;
  const int second = apart ? move->turned_pairs + found.pair : min(first + 1, move->width - 1);
  const int4 from = move->x_strides, to = move->y_strides;
  const int x = found.batch * from.x + found.token * from.y + head * from.z;
  const int y = found.batch * to.x + found.token * to.y + head * to.z;
  found.x[0] = x + first * from.w, found.x[1] = x + second * from.w;
  found.y[0] = y + first, found.y[1] = y + second;
  found.turned_pairs = move->turned_pairs, found.last_start = move->last_start, found.token_stride = to.y;
  return found;
}

#define TAKE_MOVE(number)                                      \
  {                                                            \
    pair = find_pair(all.moves + number, item, all.interleaved); \
    y = BUNDLED_START(y##number, y0, number);                  \
    x = BUNDLED_START(x##number, y0, 3 + number);              \
  }

__kernel void move_heads(HANDLE(y0), HANDLE(y1), HANDLE(y2), HANDLE(x0), HANDLE(x1), HANDLE(x2), HANDLE(cosines),
                         HANDLE(sines), HANDLE(starts), HANDLE(fault), Offsets offsets, HeadMoves all) {
  OPEN_BUNDLED(const COS_T, cosines, y0, 6);
  OPEN_BUNDLED(const SIN_T, sines, y0, 7);
  OPEN_BUNDLED(const long, starts, y0, 8);
  OPEN_BUNDLED(int, fault, y0, 9);
  const int item = get_global_id(0);
  Pair pair;
  __global uchar *x, *y;
  if (item >= all.moves[2].first_item) TAKE_MOVE(2)
  else if (item >= all.moves[1].first_item) TAKE_MOVE(1)
  else TAKE_MOVE(0)
  AWAIT_EARLIER_LAUNCHES();
  if (item >= all.items) return;

  const long start = pair.last_start < 0 ? 0 : starts[pair.batch * all.starts_stride];
  float2 both = (float2)(LOAD(X_T, (__global const X_T*)x, pair.x[0]), LOAD(X_T, (__global const X_T*)x, pair.x[1]));
  if (pair.pair < pair.turned_pairs) {
    const int angle = pair.batch * all.angle_batch_stride + pair.token * pair.turned_pairs + pair.pair;
    const float cosine = LOAD(COS_T, cosines, angle), sine = LOAD(SIN_T, sines, angle);
    both = (float2)(both.x * cosine - both.y * sine, both.x * sine + both.y * cosine);
  }
  if (pair.last_start < 0) {
    STORE(Y_T, (__global Y_T*)y, pair.y[0], both.x);
    STORE(Y_T, (__global Y_T*)y, pair.y[1], both.y);
  } else if (start >= 0 && start <= pair.last_start) {
    __global CACHE_T* cache = (__global CACHE_T*)y + (int)start * pair.token_stride;
    STORE(CACHE_T, cache, pair.y[0], both.x);
    STORE(CACHE_T, cache, pair.y[1], both.y);
  } else {
    *fault = all.fault_code;
  }
}

// Moves the heads of new tokens, turning them on the way: rotary embedding, appending to a cache, or both.
// The host defines X_T, COS_T, SIN_T and Y_T.

// Mirrors HeadMove on the host.
typedef struct {
  Divisor pairs, heads, tokens;  // a work-item takes two elements of a head
  int4 x_strides, y_strides;     // batch, token, head, channel
  int items, width;
  int turned_pairs, interleaved, angle_batch_stride;
  int last_start;  // or -1 if y is no cache
  int starts_stride, fault_code;
} HeadMove;

__kernel void move_heads(HANDLE(y), HANDLE(x), HANDLE(cosines), HANDLE(sines), HANDLE(starts), HANDLE(fault),
                         Offsets offsets, HeadMove move) {
  if (get_global_id(0) >= move.items) return;
  OPEN_BUNDLED(Y_T, y, y, 0);
  OPEN_BUNDLED(const X_T, x, y, 1);
  OPEN_BUNDLED(const COS_T, cosines, y, 2);
  OPEN_BUNDLED(const SIN_T, sines, y, 3);
  OPEN_BUNDLED(const long, starts, y, 4);
  OPEN_BUNDLED(int, fault, y, 5);
  uint batch = get_global_id(0);
  const int pair = peel(&batch, move.pairs), head = peel(&batch, move.heads), token = peel(&batch, move.tokens);
  const long start = move.last_start < 0 ? 0 : starts[batch * move.starts_stride];

  const bool turns = pair < move.turned_pairs, apart = turns && !move.interleaved;
  const int first = apart ? pair : 2 * pair;
  const int second = apart ? move.turned_pairs + pair : min(first + 1, move.width - 1);
  x += (int)batch * move.x_strides.x + token * move.x_strides.y + head * move.x_strides.z;
  float2 both = (float2)(LOAD(X_T, x, first * move.x_strides.w), LOAD(X_T, x, second * move.x_strides.w));
  if (turns) {
    const int angle = batch * move.angle_batch_stride + token * move.turned_pairs + pair;
    const float cosine = LOAD(COS_T, cosines, angle), sine = LOAD(SIN_T, sines, angle);
    both = (float2)(both.x * cosine - both.y * sine, both.x * sine + both.y * cosine);
  }

  if (start < 0 || start > max(move.last_start, 0)) {
    *fault = move.fault_code;
    return;
  }
  y += (int)batch * move.y_strides.x + ((int)start + token) * move.y_strides.y + head * move.y_strides.z;
  STORE(Y_T, y, first, both.x);
  STORE(Y_T, y, second, both.y);
}

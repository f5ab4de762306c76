// Max pooling of bytes that keep their quantisation, 16 channels to a work-item. The host defines TAPS_X, TAPS_Y,
// BYTE and LOWEST.

typedef PASTE(BYTE, 16) Bytes;

__kernel void max_bytes(int items, Divisor vectors, Window window, IN(x), OUT(y)) {
  if (get_global_id(0) >= items) return;
  OPEN_IN(uint4, x);
  OPEN_OUT(uint4, y);
  uint rest = get_global_id(0);
  x += peel(&rest, vectors);
  const int4 at = output_position(&window, rest);
  Bytes result = (Bytes)(LOWEST);
  UNROLL for (int tap = 0; tap < TAPS_Y * TAPS_X; ++tap) {
    const int column = source_of(&window.width, at.x, tap % TAPS_X), row = source_of(&window.height, at.y, tap / TAPS_X);
    uint4 words = (uint4)((LOWEST & 255) * 0x01010101u);
    if (is_inside(&window.width, column) & is_inside(&window.height, row))
      words = x[((at.w * window.height.inputs + row) * window.width.inputs + column) * (int)vectors.x];
    result = max(result, PASTE(as_, PASTE(BYTE, 16))(words));
  }
  y[get_global_id(0)] = as_uint4(result);
}

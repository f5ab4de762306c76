// Space to depth: each block of FOLD_Y x FOLD_X pixels of CHANNELS becomes one pixel of 16 bytes. A work-item makes
// one. With QUANTIZES it reads floats. Follows types.cl and rounding.cl. The host also defines X_T and FLIP.

__kernel void fold_pixels(IN(x), OUT(y), int items, Divisor width, Divisor height, int2 size, int2 before,
                          int4 strides, float scale, int zero_point) {
  if (get_global_id(0) >= items) return;
  OPEN_IN(X_T, x);
  OPEN_OUT(uint4, y);
  uint image = get_global_id(0);
  const int left = peel(&image, width) * FOLD_X - before.x, top = peel(&image, height) * FOLD_Y - before.y;
  X_T held[16];
  UNROLL for (int i = 0; i < 16; ++i) {
    const int pixel = i / CHANNELS, column = left + pixel % FOLD_X, row = top + pixel / FOLD_X;
    held[i] = QUANTIZES ? 0 : zero_point;
    if ((pixel < FOLD_X * FOLD_Y) & ((uint)column < (uint)size.x) & ((uint)row < (uint)size.y))
      held[i] = x[i % CHANNELS * strides.x + column * strides.y + row * strides.z + (int)image * strides.w];
  }
  uint words[4];
  UNROLL for (int i = 0; i < 4; ++i) {
    const X_T* four = held + 4 * i;
#if QUANTIZES
    const float4 reals = (float4)(WIDEN(X_T, four[0]), WIDEN(X_T, four[1]), WIDEN(X_T, four[2]), WIDEN(X_T, four[3]));
    const int above_lowest = zero_point + (FLIP & 128);
    words[i] = bytes_of(clamp(steps_of4(reals, scale), (float)-above_lowest, 255.0f - above_lowest), above_lowest, FLIP);
#else
    words[i] = as_uint((uchar4)((uchar)four[0], (uchar)four[1], (uchar)four[2], (uchar)four[3]));
#endif
  }
  y[get_global_id(0)] = (uint4)(words[0], words[1], words[2], words[3]);
}

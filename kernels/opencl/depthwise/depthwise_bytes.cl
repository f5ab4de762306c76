// The sums of depthwise.cl through dot_bytes.cl, for four channels of bytes. A word of the input is one pixel of
// them, so neighbouring words are transposed into four pixels of one channel, which meet four taps at once.
//
// The filter is [line][word][channel], with four taps in a word and at least one zero after a line's last. A last
// row has what the input's zero point takes from each sum. FLIP gives four bytes the signedness that dot_bytes takes.

#define LINE_WORDS (TAPS_X / 4 + 1)

typedef uint Input;
typedef int4 Sum;
#define READ_INPUT(inside, x, at, scaling) \
  (((inside) ? *(__global const uint*)((x) + (at)) : ((uint)(int)(scaling).y & 255) * 0x01010101u) ^ FLIP)
#define to_reals convert_float4

INLINE Sum first_sum(__global const float* filter, int channels) {
  return *(__global const int4*)(filter + TAPS_Y * LINE_WORDS * channels);
}

// Four of the eight bytes of two words. Each hexadecimal digit of `which` picks one, from the lowest.
INLINE uint pick_bytes(uint a, uint b, uint which) {
#if HAS_PTX
  uint picked;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(a), "r"(b), "r"(which));
  return picked;
#else
  const uint4 places = (uint4)(which, which >> 4, which >> 8, which >> 12) & 7;
  return as_uint(shuffle2(as_uchar4(a), as_uchar4(b), convert_uchar4(places)));
#endif
}

// Pixels past the `last` meet zeros, so any will do for those.
INLINE uint4 by_channels(const Input* inputs, int first, int last) {
  uint low[2], high[2];
  UNROLL for (int i = 0; i < 2; ++i) {
    const int left = min(first + 2 * i, last & ~1), right = min(left + 1, last);
    low[i] = pick_bytes(inputs[left], inputs[right], 0x5140), high[i] = pick_bytes(inputs[left], inputs[right], 0x7362);
  }
  return (uint4)(pick_bytes(low[0], low[1], 0x5410), pick_bytes(low[0], low[1], 0x7632),
                 pick_bytes(high[0], high[1], 0x5410), pick_bytes(high[0], high[1], 0x7632));
}

// An output that starts on an odd pixel moves its taps up by one, and so shares its neighbour's transposing.
INLINE void add_taps(const Input* inputs, int columns, __global const float* filter, int tap_y, int channels, Sum* sums) {
  uint4 before = 0;
  UNROLL for (int word = 0; word < LINE_WORDS; ++word) {
    const uint4 taps = *(__global const uint4*)(filter + (tap_y * LINE_WORDS + word) * channels);
    UNROLL for (int column = 0; column < TILE_X; ++column) {
      if (column >= columns) continue;
      const int start = column * STRIDE_X;
      const uint4 a = by_channels(inputs, (start & ~1) + 4 * word, (columns - 1) * STRIDE_X + TAPS_X - 1);
      const uint4 b = start % 2 == 0 ? taps : taps << 8 | before >> 24;
      const int4 sum = sums[column];
      sums[column] = (int4)(dot_bytes(a.x, b.x, sum.x), dot_bytes(a.y, b.y, sum.y), dot_bytes(a.z, b.z, sum.z),
                            dot_bytes(a.w, b.w, sum.w));
    }
    before = taps;
  }
}

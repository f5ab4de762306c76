// A sliding window over a channels-last image. Mirrors operands.hpp.

typedef struct {
  Divisor outputs;
  Divisor taps;
  int inputs, stride, dilation, before, after;
  int unused[3];
} Axis;

typedef struct {
  Axis depth, height, width;
} Window;

INLINE int source_of(const Axis* axis, int output, int tap) {
  return output * axis->stride - axis->before + tap * axis->dilation;
}
INLINE bool is_inside(const Axis* axis, int source) { return (uint)source < (uint)axis->inputs; }

// Splits a flat position into coordinates (x, y, z) and the image (w).
INLINE int4 output_position(const Window* window, uint flat) {
  int4 at;
  at.x = peel(&flat, window->width.outputs);
  at.y = peel(&flat, window->height.outputs);
  at.z = peel(&flat, window->depth.outputs);
  at.w = flat;
  return at;
}

// One launch multiplies by up to three matrices, each with its own range of work-groups.

#define CHOOSE_PART(number)                                                     \
  if (!GATED && group >= problem.parts[number].x) {                             \
    part = problem.parts[number];                                               \
    y = (__global Y_T*)BUNDLED_START(y##number, y0, number);                    \
    weights = BUNDLED_START(weights##number, y0, 3 + number);                   \
    bias = (__global const BIAS_T*)BUNDLED_START(bias##number, y0, 6 + number); \
  }

// Declares `part`, `y`, `weights` and `bias` for the matrix that `group` works on.
#define OPEN_PART()                                                                  \
  int4 part = problem.parts[0];                                                      \
  __global Y_T* y = (__global Y_T*)BUNDLED_START(y0, y0, 0);                         \
  __global const uchar* weights = BUNDLED_START(weights0, y0, 3);                    \
  __global const BIAS_T* bias = (__global const BIAS_T*)BUNDLED_START(bias0, y0, 6); \
  CHOOSE_PART(1)                                                                     \
  CHOOSE_PART(2)

// One direction of an RNN, GRU or LSTM in two launches: the input's share of every gate at every
// step, then the steps in order, with a work-group for each sequence.
//
// The host defines GATES (1, 3 or 4), RESET_FIRST for a GRU that resets before its product,
// COUPLED, and the functions GATE(x), CANDIDATE(x) and OUTPUT(x). With IN_PARTS, a launch takes some of
// the steps, and the next goes on from the state that it leaves.

// Absent inputs and outputs arrive as null handles.
#define HAS(name) (name##_base != 0)

// A matrix's strides are (between its rows, along a row). Constant ones are packed by columns.
INLINE float row_times(__global const float* matrix, int2 strides, int row, __global const float* vector, int length) {
  matrix += row * strides.x;
  float sum = 0.0f;
#pragma unroll 8
  for (int i = 0; i < length; ++i) sum += matrix[i * strides.y] * vector[i];
  return sum;
}

INLINE float bounded(float x, float bound) { return bound > 0.0f ? fn_clamp(x, -bound, bound) : x; }

__kernel void project(int items, Divisor rows, int length, IN(x), IN(weights), int2 strides, IN(bias), OUT(projected)) {
  if (get_global_id(0) >= items) return;
  OPEN_IN(float, x);
  OPEN_IN(float, weights);
  OPEN_IN(float, bias);
  OPEN_OUT(float, projected);
  uint vector = get_global_id(0);
  const int row = peel(&vector, rows);
  projected[get_global_id(0)] =
      row_times(weights, strides, row, x + vector * length, length) + (HAS(bias) ? bias[row] : 0.0f);
}

#define FOR_GROUP(i, first, end) for (int i = (first) + get_local_id(0); i < (end); i += LOCAL_SIZE(0))
#define FEED_BACK(first, end, vector) \
  FOR_GROUP(row, first, end)          \
  fed[row] = row_times(feedback, strides, row, vector, size) + (HAS(bias) ? bias[GATES * size + row] : 0.0f)
#define SUM(gate) (given[(gate)*size + i] + fed[(gate)*size + i])
#define PEEP(gate, value) (HAS(peepholes) ? peepholes[(gate)*size + i] * (value) : 0.0f)

#ifdef IN_PARTS
#define AND_TURNS , int first_turn, int end_turn
#define END_TURN min(end_turn, length)
#else
#define AND_TURNS
#define first_turn 0
#define END_TURN length
#endif

// `state` is not an OUT(), whose `restrict` would let the compiler keep it in registers across barriers.
__kernel void recur(int steps, int size, int reverse, float clip, float memory_clip, FAULT, IN(projected),
                    IN(feedback), int2 strides, IN(bias), IN(lengths), int wide_lengths, IN(first_hidden),
                    IN(first_memory), IN(peepholes), __global uchar* state_base, ulong state_offset, OUT(y),
                    OUT(last_hidden), OUT(last_memory) AND_TURNS) {
  OPEN_IN(float, projected);
  OPEN_IN(float, feedback);
  OPEN_IN(float, bias);
  OPEN_IN(int, lengths);
  OPEN_IN(float, first_hidden);
  OPEN_IN(float, first_memory);
  OPEN_IN(float, peepholes);
  OPEN_OUT(float, state);
  OPEN_OUT(float, y);
  OPEN_OUT(float, last_hidden);
  OPEN_OUT(float, last_memory);
  const int sequence = get_group_id(0), sequences = NUM_GROUPS(0);
  __global float* hidden = state + sequence * (GATES + 2) * size;
  __global float* memory = hidden + size;  // a GRU keeps its reset state here
  __global float* fed = memory + size;

  long asked = steps;
  if (HAS(lengths)) asked = wide_lengths ? ((__global const long*)lengths)[sequence] : lengths[sequence];
  const int length = clamp(asked, 0L, (long)steps);
  if (length != asked) RAISE_FAULT();

  FOR_GROUP(i, 0, first_turn == 0 ? size : 0) {
    hidden[i] = HAS(first_hidden) ? first_hidden[sequence * size + i] : 0.0f;
    memory[i] = HAS(first_memory) ? first_memory[sequence * size + i] : 0.0f;
    for (int t = length; t < steps && HAS(y); ++t) y[(t * sequences + sequence) * size + i] = 0.0f;
  }
  barrier(CLK_GLOBAL_MEM_FENCE);

  for (int turn = first_turn; turn < END_TURN; ++turn) {
    const int vector = (reverse ? length - 1 - turn : turn) * sequences + sequence;
    __global const float* given = projected + vector * GATES * size;
    FEED_BACK(0, (GATES - RESET_FIRST) * size, hidden);
    barrier(CLK_GLOBAL_MEM_FENCE);
#if RESET_FIRST
    FOR_GROUP(i, 0, size) memory[i] = GATE(bounded(SUM(1), clip)) * hidden[i];
    barrier(CLK_GLOBAL_MEM_FENCE);
    FEED_BACK(2 * size, 3 * size, memory);
    barrier(CLK_GLOBAL_MEM_FENCE);
#endif
    FOR_GROUP(i, 0, size) {
#if GATES == 1
      const float next = GATE(bounded(SUM(0), clip));
#elif GATES == 3
      const float keep = GATE(bounded(SUM(0), clip));
      const float reset = RESET_FIRST ? 1.0f : GATE(bounded(SUM(1), clip));
      const float candidate = CANDIDATE(bounded(given[2 * size + i] + reset * fed[2 * size + i], clip));
      const float next = (1.0f - keep) * candidate + keep * hidden[i];
#else
      const float admit = GATE(bounded(SUM(0) + PEEP(0, memory[i]), clip));
      const float keep = COUPLED ? 1.0f - admit : GATE(bounded(SUM(2) + PEEP(2, memory[i]), clip));
      const float cell = bounded(keep * memory[i] + admit * CANDIDATE(bounded(SUM(3), clip)), memory_clip);
      const float next = GATE(bounded(SUM(1) + PEEP(1, cell), clip)) * OUTPUT(cell);
      memory[i] = cell;
#endif
      hidden[i] = next;
      if (HAS(y)) y[vector * size + i] = next;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
  }

  FOR_GROUP(i, 0, size) {
    if (HAS(last_hidden)) last_hidden[sequence * size + i] = hidden[i];
    if (HAS(last_memory)) last_memory[sequence * size + i] = memory[i];
  }
}

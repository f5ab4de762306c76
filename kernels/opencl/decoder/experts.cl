// For each pair of a token and one of its choices, the product of its vector with the chosen expert's matrix.
// Follows matvec_core.cl. The host also defines BIAS_T and Y_T.

// Mirrors ExpertProblem on the host.
typedef struct {
  MatrixSizes sizes;
  Divisor parts;    // of an expert's rows, each a work-group's
  Divisor sharers;  // the pairs that have one vector
  int experts, rows, pairs;
  int team_size_log2, has_bias, fault_code;
  int unused[2];
} Problem;

#define EXPERT_KERNEL(name)                                                                     \
  __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void name(                   \
      HANDLE(y), HANDLE(x), HANDLE(weights), HANDLE(bias), HANDLE(choices), HANDLE(fault), Offsets offsets, \
      Problem problem)

#define OPEN_OPERANDS()                      \
  OPEN_BUNDLED(Y_T, y, y, 0);                \
  OPEN_BUNDLED(const X_T, x, y, 1);          \
  OPEN_BUNDLED(const BIAS_T, bias, y, 3);    \
  OPEN_BUNDLED(const long, choices, y, 4);   \
  OPEN_BUNDLED(int, fault, y, 5);            \
  const MatrixSizes* sizes = &problem.sizes; \
  const Matrix matrix = open_matrix(sizes, BUNDLED_START(weights, y, 2), problem.experts * problem.rows)

// For few pairs. Work-groups are (part, pair).
EXPERT_KERNEL(by_pairs) {
  DECLARE_LOCAL_MEMORY();
  OPEN_OPERANDS();
  uint number = GROUP_INDEX(GROUP_SIZE);
  const int part = peel(&number, problem.parts);
  const long choice = choices[number];
  const bool exists = choice >= 0 && choice < problem.experts;
  if (!exists) *fault = problem.fault_code;

  const Team team = team_of_size(problem.team_size_log2);
  const int first = exists ? (int)choice * problem.rows : 0;
  const int row = (part * (GROUP_SIZE >> team.size_log2) + team.row) * 2;
  RowPair pair;
  UNROLL for (int r = 0; r < 2; ++r) {
    pair.matrices[r] = matrix;
    pair.rows[r] = first + min(row + r, problem.rows - 1);
  }
  Fetched fetched[AHEAD];
  start_tile(sizes, &pair, team, 0, fetched);
  float2 sums = multiply_rows(sizes, &pair, team, fetched, x + divide(number, problem.sharers) * sizes->depth, 0,
                              0.0f, vector, shared);
  if (team.member != 0 || row >= problem.rows) return;
  if (problem.has_bias) sums += (float2)(LOAD(BIAS_T, bias, pair.rows[0]), LOAD(BIAS_T, bias, pair.rows[1]));
  STORE(Y_T, y, number * problem.rows + row, sums.x);
  if (row + 1 < problem.rows) STORE(Y_T, y, number * problem.rows + row + 1, sums.y);
}

#define LISTED (TILE / 4)  // the pairs that are searched at a time
#define BATCH 8            // those that share a pass over the weights
#define ROUND (TILE / 16 < 128 ? TILE / 16 : 128)

// For many pairs. Work-groups are (part, expert), and a work-item has one row. Each work-group lists the pairs that
// chose its expert. The order of that list varies, but no sum depends on it.
EXPERT_KERNEL(by_experts) {
  __local int listed[LISTED], count;
  __local float4 vectors[BATCH][ROUND / 4];
  OPEN_OPERANDS();
  uint expert = GROUP_INDEX(GROUP_SIZE);
  const int item = get_local_id(0), row = peel(&expert, problem.parts) * GROUP_SIZE + item;
  const int matrix_row = expert * problem.rows + min(row, problem.rows - 1);
  const float start = problem.has_bias ? LOAD(BIAS_T, bias, matrix_row) : 0.0f;

  for (int base = 0; base < problem.pairs; base += LISTED) {
    if (item == 0) count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int number = base + item; number < min(base + LISTED, problem.pairs); number += GROUP_SIZE) {
      const long choice = choices[number];
      if (choice < 0 || choice >= problem.experts) *fault = problem.fault_code;
      if (choice == expert) listed[atomic_inc(&count)] = number;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const int found = count;

    for (int first = 0; first < found; first += BATCH) {
      float sums[BATCH];
      UNROLL for (int i = 0; i < BATCH; ++i) sums[i] = start;
      for (int round = 0; round < sizes->depth; round += ROUND) {
        for (uint cell = item; cell < BATCH * ROUND / 4; cell += GROUP_SIZE) {
          const int i = cell / (ROUND / 4), k = round + cell % (ROUND / 4) * 4;
          __global const X_T* from = x + divide(listed[min(first + i, found - 1)], problem.sharers) * sizes->depth;
          vectors[i][cell % (ROUND / 4)] =
              select((float4)(0.0f), READ_QUAD(X_T, from, k, sizes->depth), k + (int4)(0, 1, 2, 3) < sizes->depth);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        const int eighths = min(ROUND, sizes->depth - round + 7) / 8;
#pragma unroll 2
        for (int e = 0; e < eighths; ++e) {
          const float8 w = read_eight(sizes, matrix, matrix_row, round + 8 * e);
          UNROLL for (int i = 0; i < BATCH; ++i) {
            const float4 a = vectors[i][2 * e], b = vectors[i][2 * e + 1];
            sums[i] = mad(a.w, w.s3, mad(a.z, w.s2, mad(a.y, w.s1, mad(a.x, w.s0, sums[i]))));
            sums[i] = mad(b.w, w.s7, mad(b.z, w.s6, mad(b.y, w.s5, mad(b.x, w.s4, sums[i]))));
          }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
      }
      UNROLL for (int i = 0; i < BATCH; ++i) {
        if (first + i < found && row < problem.rows) STORE(Y_T, y, listed[first + i] * problem.rows + row, sums[i]);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}

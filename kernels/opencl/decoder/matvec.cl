// The products of a few vectors with up to three matrices: y = activate(W x + bias + residual) for each, or with
// GATED one y = activate(W x + bias) * (V x + bias). Follows matvec_core.cl. The host also defines BIAS_T,
// RESIDUAL_T, Y_T and ACTIVATION.

// Mirrors MatvecProblem on the host.
typedef struct {
  MatrixSizes sizes;
  Divisor vectors;
  int4 parts[3];  // the first work-group of each matrix, its rows, and whether it has a bias
  int team_size_log2, has_residual;
  float alpha, beta, epsilon;
  int unused[3];
} Problem;

// Neighbouring work-groups take the same rows for different vectors, and so find them in the cache.
__kernel MANY_REGISTERS __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void matvec(
    HANDLE(y0), HANDLE(y1), HANDLE(y2), HANDLE(weights0), HANDLE(weights1), HANDLE(weights2), HANDLE(bias0),
    HANDLE(bias1), HANDLE(bias2), HANDLE(x), HANDLE(gains), HANDLE(residual), Offsets offsets, Problem problem) {
  DECLARE_LOCAL_MEMORY();
  OPEN_BUNDLED(const X_T, x, y0, 9);
  OPEN_BUNDLED(const GAIN_T, gains, y0, 10);
  OPEN_BUNDLED(const RESIDUAL_T, residual, y0, 11);
  const MatrixSizes* sizes = &problem.sizes;
  uint group = get_group_id(0);
  const int number = peel(&group, problem.vectors);
  OPEN_PART()

  const Team team = team_of_size(problem.team_size_log2);
  const int rows = part.y;
  const int row = ((group - part.x) * (GROUP_SIZE >> team.size_log2) + team.row) * (GATED ? 1 : 2);
  RowPair pair;
  pair.matrices[0] = open_matrix(sizes, weights, rows);
  pair.matrices[1] = open_matrix(sizes, GATED ? BUNDLED_START(weights1, y0, 4) : weights, rows);
  pair.rows[0] = min(row, rows - 1);
  pair.rows[1] = min(GATED ? row : row + 1, rows - 1);
  Fetched fetched[AHEAD];
  start_tile(sizes, &pair, team, 0, fetched);
  __global const BIAS_T* second_bias = GATED ? (__global const BIAS_T*)BUNDLED_START(bias1, y0, 7) : bias;
  if (part.z) PREFETCH(bias + pair.rows[0]);
  if (NORMED) PREFETCH(gains + min((int)get_local_id(0) * 16, sizes->depth - 1));
  x += number * sizes->depth, residual += number * rows, y += number * rows + row;
  HAVE_READY(x);
  HAVE_READY(gains);
  HAVE_READY(residual);
  HAVE_READY(y);
  AWAIT_EARLIER_LAUNCHES();

  BIAS_T biases[2] = {0, 0};
  RESIDUAL_T residuals[2] = {0, 0};
  if (part.z) biases[0] = bias[pair.rows[0]];
  if (GATED ? problem.parts[1].z : part.z) biases[1] = second_bias[pair.rows[1]];
  UNROLL for (int r = 0; r < 2; ++r) {
    if (!GATED && problem.has_residual) residuals[r] = residual[pair.rows[r]];
  }

  float2 sums = multiply_rows(sizes, &pair, team, fetched, x, gains, problem.epsilon,
                              vector, shared);
  if (team.member != 0 || row >= rows) return;
  sums += (float2)(WIDEN(BIAS_T, biases[0]), WIDEN(BIAS_T, biases[1]));
  sums += (float2)(WIDEN(RESIDUAL_T, residuals[0]), WIDEN(RESIDUAL_T, residuals[1]));
  STORE(Y_T, y, 0, activate(sums.x, problem.alpha, problem.beta) * (GATED ? sums.y : 1.0f));
  if (!GATED && row + 1 < rows) STORE(Y_T, y, 1, activate(sums.y, problem.alpha, problem.beta));
}

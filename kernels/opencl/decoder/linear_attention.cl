// Linear attention. The columns of a state are independent, so a team (team.cl) keeps one in registers while it
// goes through the tokens. The host defines TEAM_SIZE_LOG2, and HELD: the rows that each member keeps.

#define ADD(a, b) ((a) + (b))

// Mirrors LinearProblem on the host.
typedef struct {
  Divisor columns, heads;
  Divisor key_sharers, query_sharers;  // the states for a head of k, and the results for a head of q
  int teams, tokens, rows;
  int results;                  // for each state and token
  int decays;                   // for each: 0, 1 or `rows`
  int has_beta, keeps_state;
  int unused;
} Problem;

#if TEAM_SIZE_LOG2 == 0
#define SUM_IN_TEAM(value)
#elif HAS_PTX
#define SUM_IN_TEAM(value) COMBINE_FLOATS(team, shared, value, ADD)
#else
#define SUM_IN_TEAM(value)                 \
  COMBINE_FLOATS(team, shared, value, ADD) \
  barrier(CLK_LOCAL_MEM_FENCE);
#endif

#if HELD <= 32
#define FOR_HELD(i) UNROLL for (int i = 0; i < HELD; ++i)
#else
#define FOR_HELD(i) for (int i = 0; i < HELD; ++i)
#endif
#define ROW(i) (team.member + ((i) << TEAM_SIZE_LOG2))
#define READ_ROW(from, i) (ROW(i) < problem.rows ? (from)[ROW(i)] : 0.0f)

__kernel void linear_attention(HANDLE(y), HANDLE(last), HANDLE(q), HANDLE(k), HANDLE(v), HANDLE(first),
                               HANDLE(decay), HANDLE(beta), Offsets offsets, Problem problem) {
  __local float shared[MAX_GROUP_SIZE];
  OPEN_BUNDLED(float, y, y, 0);
  OPEN_BUNDLED(float, last, y, 1);
  OPEN_BUNDLED(const float, q, y, 2);
  OPEN_BUNDLED(const float, k, y, 3);
  OPEN_BUNDLED(const float, v, y, 4);
  OPEN_BUNDLED(const float, first, y, 5);
  OPEN_BUNDLED(const float, decay, y, 6);
  OPEN_BUNDLED(const float, beta, y, 7);
  const Team team = join_team((TeamShape)(TEAM_SIZE_LOG2, 0));
  const bool exists = team.row < problem.teams;
  const int columns = problem.columns.x, heads = problem.heads.x;
  uint batch = min(team.row, problem.teams - 1);
  const int column = peel(&batch, problem.columns);
  const int corner = batch * problem.rows * columns + column;
  const int head = peel(&batch, problem.heads);

  float state[HELD], keys[HELD];
  FOR_HELD(i) state[i] = ROW(i) < problem.rows ? first[corner + ROW(i) * columns] : 0.0f;
  for (int token = 0; token < problem.tokens; ++token) {
    const int at = (batch * problem.tokens + token) * heads + head;
    FOR_HELD(i) keys[i] = READ_ROW(k + divide(at, problem.key_sharers) * problem.rows, i);
    float change = v[at * columns + column];
    if (problem.decays == 1) {
      const float factor = exp(decay[at]);
      FOR_HELD(i) state[i] *= factor;
    } else if (problem.decays > 1) {
      FOR_HELD(i) state[i] *= exp(READ_ROW(decay + at * problem.rows, i));
    }
    float recalled = 0.0f;
    FOR_HELD(i) recalled = mad(keys[i], state[i], recalled);
    SUM_IN_TEAM(recalled)
    if (problem.has_beta) change = (change - recalled) * beta[at];
    FOR_HELD(i) state[i] = ROW(i) < problem.rows ? mad(keys[i], change, state[i]) : 0.0f;

    for (int result = 0; result < problem.results; ++result) {
      const int row = at * problem.results + result;
      float sum = 0.0f;
      FOR_HELD(i) sum = mad(READ_ROW(q + divide(row, problem.query_sharers) * problem.rows, i), state[i], sum);
      SUM_IN_TEAM(sum)
      if (exists && team.member == 0) y[row * columns + column] = sum;
    }
  }
  FOR_HELD(i) {
    if (problem.keeps_state && exists && ROW(i) < problem.rows) last[corner + ROW(i) * columns] = state[i];
  }
}

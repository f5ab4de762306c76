// op::TreeEnsemble in two launches: every walk at once, and then each target's votes in the order of the trees.
// The host defines X_T, Y_T and LARGEST, and has checked the tables. `leaves` is [trees, rows].

// In the order of the numbers, with NaN first. As integers they compare alike on a device that flushes
// subnormal numbers, and under fast math.
INLINE int key_of(int bits) {
  const int magnitude = bits & 0x7fffffff;
  return magnitude > 0x7f800000 ? INT_MIN : bits < 0 ? -magnitude : magnitude;
}

BRANCHING int leaf_reached(__global const X_T* row, __global const int* nodes, __global const int* bounds, int link) {
  while (link >= 0) {
    const int key = key_of(as_int(LOAD(X_T, row, nodes[3 * link])));
    link = nodes[3 * link + (key_of(bounds[2 * link]) <= key && key <= key_of(bounds[2 * link + 1]) ? 1 : 2)];
  }
  return ~link;
}

__kernel void find_leaves(OUT(leaves), IN(x), IN(roots), IN(nodes), IN(bounds), Divisor rows, int row_length,
                          int walks) {
  uint tree = get_global_id(0);
  if (tree >= walks) return;
  OPEN_OUT(int, leaves);
  OPEN_IN(X_T, x);
  OPEN_IN(int, roots);
  OPEN_IN(int, nodes);
  OPEN_IN(int, bounds);
  const uint row = peel(&tree, rows);
  leaves[get_global_id(0)] = leaf_reached(x + row * row_length, nodes, bounds, roots[tree]);
}

BRANCHING float total_of(__global const int* leaves, __global const float* weights, __global const int* firsts,
                         int rows, int trees, int width, int target) {
  float total = 0;
  bool has_vote = false;
  for (int tree = 0; tree < trees; ++tree) {
    const int leaf = leaves[tree * rows];
    const uint place = target - firsts[leaf];
    if (place >= width) continue;
    const float vote = weights[leaf * width + place];
#if LARGEST
    if (key_of(as_int(vote)) == INT_MIN) continue;
    total = has_vote ? max(total, vote) : vote;
    has_vote = true;
#else
    total += vote;
#endif
  }
  return total;
}

__kernel void count_votes(OUT(y), IN(leaves), IN(weights), IN(firsts), Divisor targets, int rows, int trees,
                          int width) {
  uint row = get_global_id(0);
  const uint target = peel(&row, targets);
  if (row >= rows) return;
  OPEN_OUT(Y_T, y);
  OPEN_IN(int, leaves);
  OPEN_IN(float, weights);
  OPEN_IN(int, firsts);
  STORE(Y_T, y, get_global_id(0), total_of(leaves + row, weights, firsts, rows, trees, width, target));
}

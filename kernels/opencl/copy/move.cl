// Kernels that move elements from X_T to Y_T, which differ only as float and half do.
// FILL_T is the type of a padding value.

INLINE void move_run(__global const X_T* from, int step, int count, __global Y_T* to) {
  const RUN_OF(X_T) run = READ_RUN(X_T, from, step, count);
  RUN_OF(Y_T) converted;
  UNROLL for (int i = 0; i < 4; ++i) converted.at[i] = CONVERT(X_T, Y_T, run.at[i]);
  WRITE_RUN(Y_T, to, count, converted);
}

__kernel void copy(Walk walk, IN(x), PerAxis x_strides, OUT(y), PerAxis y_strides) {
  if (get_global_id(0) >= walk.items) return;
  OPEN_IN(X_T, x);
  OPEN_OUT(Y_T, y);
  const Position position = locate(&walk, get_global_id(0));
  move_run(x + offset_of(&position, &x_strides), x_strides.of[0], position.count,
           y + offset_of(&position, &y_strides));
}

// A copy whose x is contiguous along one axis (rows) and whose y along another (columns). A
// work-group turns one square in local memory, so that both sides are coalesced. The walk counts
// squares, columns first.
__kernel void transpose(Walk walk, IN(x), PerAxis x_strides, OUT(y), PerAxis y_strides, int columns, int rows,
                        int x_column_stride, int y_row_stride) {
  __local Y_T square[SQUARE][SQUARE + 1];  // the odd width avoids bank conflicts
  OPEN_IN(X_T, x);
  OPEN_OUT(Y_T, y);
  const Position position = locate(&walk, get_group_id(0));
  x += offset_of(&position, &x_strides);
  y += offset_of(&position, &y_strides);
  columns -= position.of[0] * SQUARE;
  rows -= position.of[1] * SQUARE;

  for (int cell = get_local_id(0); cell < SQUARE * SQUARE; cell += LOCAL_SIZE(0)) {
    const int column = cell / SQUARE, row = cell % SQUARE;
    if (column < columns && row < rows) square[row][column] = CONVERT(X_T, Y_T, x[column * x_column_stride + row]);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int cell = get_local_id(0); cell < SQUARE * SQUARE; cell += LOCAL_SIZE(0)) {
    const int row = cell / SQUARE, column = cell % SQUARE;
    if (column < columns && row < rows) y[row * y_row_stride + column] = square[row][column];
  }
}

// Mirrors Rearrangement on the host.
typedef struct {
  Divisor runs, entries;
  int4 block_sizes;
  int items, length;
} Rearrangement;

// y is made of equal blocks. For each `length` elements of one, the table says where they lie in a
// block of a, b, c or d: the source in the top two bits, and the place in the rest.
__kernel void rearrange(HANDLE(y), HANDLE(table), HANDLE(a), HANDLE(b), HANDLE(c), HANDLE(d), Offsets offsets,
                        Rearrangement sizes) {
  if (get_global_id(0) >= sizes.items) return;
  OPEN_BUNDLED(Y_T, y, y, 0);
  OPEN_BUNDLED(const uint, table, y, 1);
  uint block = get_global_id(0);
  const int start = peel(&block, sizes.runs) * 4;
  y += block * sizes.length + start;
  const uint entry = table[peel(&block, sizes.entries)];
  __global const uchar* source = BUNDLED_START(a, y, 2);
  int block_size = sizes.block_sizes.x;
  if (entry >> 30 == 1) source = BUNDLED_START(b, y, 3), block_size = sizes.block_sizes.y;
  if (entry >> 30 == 2) source = BUNDLED_START(c, y, 4), block_size = sizes.block_sizes.z;
  if (entry >> 30 == 3) source = BUNDLED_START(d, y, 5), block_size = sizes.block_sizes.w;
  move_run((__global const X_T*)source + block * block_size + (entry & 0x3fffffff) + start, 1, min(4, sizes.length - start), y);
}

// Mirrors Concatenation on the host. A part is (its first run, its width, its place in the row).
typedef struct {
  Divisor runs_per_row;
  int4 parts[9];
  int items, y_width;
} Concatenation;

// Joins up to nine parts of each row of y.
#define PARTS(X) X(a, 0) X(b, 1) X(c, 2) X(d, 3) X(e, 4) X(f, 5) X(g, 6) X(h, 7) X(i, 8)
#define DECLARE_PART(name, number) HANDLE(name),
#define CHOOSE_PART(name, number) \
  if (run >= sizes.parts[number].x) source = BUNDLED_START(name, y, number + 1), part = sizes.parts[number];

__kernel void concat(HANDLE(y), PARTS(DECLARE_PART) Offsets offsets, Concatenation sizes) {
  if (get_global_id(0) >= sizes.items) return;
  OPEN_BUNDLED(Y_T, y, y, 0);
  uint row = get_global_id(0);
  const int run = peel(&row, sizes.runs_per_row);
  __global const uchar* source = 0;
  int4 part = 0;
  PARTS(CHOOSE_PART)
  const int column = (run - part.x) * 4;
  move_run((__global const X_T*)source + row * part.y + column, 1, min(4, part.y - column),
           y + row * sizes.y_width + part.z + column);
}

// A padded axis has a table, from `table_starts`, of the index that each output reads, or -1 for
// the fill. Other axes start at -1.
__kernel void pad(Walk walk, IN(x), PerAxis x_strides, OUT(y), PerAxis y_strides, IN(tables), PerAxis table_starts,
                  IN(fill), int has_fill, int zero) {
  if (get_global_id(0) >= walk.items) return;
  OPEN_IN(X_T, x);
  OPEN_OUT(Y_T, y);
  OPEN_IN(int, tables);
  OPEN_IN(FILL_T, fill);
  Position position = locate(&walk, get_global_id(0));
  y += offset_of(&position, &y_strides);
  bool inside = true;
  FOR_AXES(axis, walk.rank) {
    if (table_starts.of[axis] >= 0) position.of[axis] = tables[table_starts.of[axis] + position.of[axis]];
    inside = inside && position.of[axis] >= 0;
  }
  if (inside) {
    move_run(x + offset_of(&position, &x_strides), 1, position.count, y);
  } else {
    const Y_T value = has_fill ? CONVERT(FILL_T, Y_T, *fill) : (Y_T)zero;
    const RUN_OF(Y_T) run = {{value, value, value, value}};
    WRITE_RUN(Y_T, y, position.count, run);
  }
}

__kernel void gather(Walk walk, Lookup lookup, FAULT, IN(x), PerAxis x_strides, IN(indices), OUT(y),
                     PerAxis y_strides) {
  if (get_global_id(0) >= walk.items) return;
  OPEN_IN(X_T, x);
  OPEN_IN(uchar, indices);
  OPEN_OUT(Y_T, y);
  const Position position = locate(&walk, get_global_id(0));
  const int chosen = look_up(&lookup, indices, offset_of(&position, &lookup.index_strides));
  if (chosen < 0) {
    RAISE_FAULT();
    return;
  }
  move_run(x + chosen + offset_of(&position, &x_strides), x_strides.of[0], position.count,
           y + offset_of(&position, &y_strides));
}

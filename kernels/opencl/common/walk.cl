// Turns a work-item's number into a position in a tensor of any rank, and that into offsets.
// The structs mirror walk.hpp. Axis 0 is the innermost.

#define MAX_AXES 12
#define USUAL_AXES 3  // after merging, few tensors have more; unused ones have size 1

typedef struct {
  Divisor sizes[MAX_AXES];  // axis 0 counts runs
  int rank;
  int run;    // elements of axis 0 for each work-item: 1 or 4
  int inner;  // elements in axis 0
  int items;
} Walk;

typedef struct {
  int of[MAX_AXES];
} PerAxis;

typedef struct {
  int of[MAX_AXES];
  int rank;
  int count;  // elements in this run
} Position;

// Loops over axes are unrolled, since indexing an argument by a variable can copy it to slow memory.
#define FOR_AXES(axis, rank) UNROLL for (int axis = 0; axis < MAX_AXES; ++axis) if (axis < (rank))

BRANCHING Position locate(const Walk* walk, uint item) {
  Position position;
  UNROLL for (int axis = 0; axis < MAX_AXES; ++axis) position.of[axis] = 0;
  UNROLL for (int axis = 0; axis < USUAL_AXES; ++axis) position.of[axis] = peel(&item, walk->sizes[axis]);
  if (walk->rank > USUAL_AXES) {
    UNROLL for (int axis = USUAL_AXES; axis < MAX_AXES; ++axis) position.of[axis] = peel(&item, walk->sizes[axis]);
  }
  position.of[0] *= walk->run;
  position.rank = walk->rank;
  position.count = min(walk->run, walk->inner - position.of[0]);
  return position;
}

BRANCHING int offset_of(const Position* position, const PerAxis* strides) {
  int offset = 0;
  UNROLL for (int axis = 0; axis < USUAL_AXES; ++axis) offset += position->of[axis] * strides->of[axis];
  if (position->rank > USUAL_AXES) {
    UNROLL for (int axis = USUAL_AXES; axis < MAX_AXES; ++axis) offset += position->of[axis] * strides->of[axis];
  }
  return offset;
}

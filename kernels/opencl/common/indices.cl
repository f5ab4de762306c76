// Indices that come from data. Mirrors Lookup in indexing.cpp.

typedef struct {
  PerAxis index_strides;  // of the index tensor, along the walk
  PerAxis sizes;          // of the axes that one tuple of indices chooses among
  PerAxis strides;        // of those axes
  int depth;              // indices in a tuple
  int wide;               // whether they are int64 rather than int32
} Lookup;

// The offset that the tuple starting at element `first` chooses, or -1 if it is out of range.
BRANCHING int look_up(const Lookup* lookup, __global const uchar* indices, int first) {
  int offset = 0;
  bool in_range = true;
  FOR_AXES(k, lookup->depth) {
    long index = lookup->wide ? ((__global const long*)indices)[first + k] : ((__global const int*)indices)[first + k];
    if (index < 0) index += lookup->sizes.of[k];
    in_range = in_range && index >= 0 && index < lookup->sizes.of[k];
    offset += in_range ? (int)index * lookup->strides.of[k] : 0;
  }
  return in_range ? offset : -1;
}

// Scatters from UPDATE_T into a copy of X_T, stored as Y_T. Updates that collide apply in order.

#ifndef COMBINE

// Replacing: each element is claimed by the last update that aims at it, then takes that update.
__kernel void clear_claims(int count, OUT(claims)) {
  OPEN_OUT(int, claims);
  if (get_global_id(0) < count) claims[get_global_id(0)] = -1;
}

__kernel void claim(Walk walk, Lookup lookup, FAULT, IN(indices), OUT(claims), PerAxis y_strides) {
  if (get_global_id(0) >= walk.items) return;
  OPEN_IN(uchar, indices);
  OPEN_OUT(int, claims);
  const Position position = locate(&walk, get_global_id(0));
  const int chosen = look_up(&lookup, indices, offset_of(&position, &lookup.index_strides));
  if (chosen < 0) {
    RAISE_FAULT();
  } else {
    atomic_max(claims + chosen + offset_of(&position, &y_strides), (int)get_global_id(0));
  }
}

__kernel void settle_claims(int count, uint update_count, IN(claims), IN(x), IN(updates), OUT(y)) {
  const int at = get_global_id(0);
  if (at >= count) return;
  OPEN_IN(int, claims);
  OPEN_IN(X_T, x);
  OPEN_IN(UPDATE_T, updates);
  OPEN_OUT(Y_T, y);
  // Any number may be here if an earlier launch of the run has failed.
  const uint claim = claims[at];
  y[at] = claim < update_count ? CONVERT(UPDATE_T, Y_T, updates[claim]) : CONVERT(X_T, Y_T, x[at]);
}

#else

__kernel void start_from(int count, IN(x), OUT(y)) {
  OPEN_IN(X_T, x);
  OPEN_OUT(Y_T, y);
  if (get_global_id(0) < count) y[get_global_id(0)] = CONVERT(X_T, Y_T, x[get_global_id(0)]);
}

// Combining: updates can collide only along one axis, so each work-item takes that axis in turns.
__kernel void combine(Walk walk, Lookup lookup, FAULT, IN(indices), OUT(y), PerAxis y_strides, IN(updates),
                      PerAxis update_strides, int turns, int index_step, int update_step) {
  if (get_global_id(0) >= walk.items) return;
  OPEN_IN(uchar, indices);
  OPEN_IN(UPDATE_T, updates);
  OPEN_OUT(Y_T, y);
  const Position position = locate(&walk, get_global_id(0));
  const int first_index = offset_of(&position, &lookup.index_strides);
  updates += offset_of(&position, &update_strides);
  y += offset_of(&position, &y_strides);
  for (int turn = 0; turn < turns; ++turn) {
    const int chosen = look_up(&lookup, indices, first_index + turn * index_step);
    if (chosen < 0) {
      RAISE_FAULT();
      return;
    }
    y[chosen] = NARROW(Y_T, COMBINE(WIDEN(Y_T, y[chosen]), WIDEN(UPDATE_T, updates[turn * update_step])));
  }
}

#endif

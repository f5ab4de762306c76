// Made-up data and work for trying a device out, and a comparison of results. `bytes` tells the storage type.

INLINE float element(__global const uchar* base, int index, int bytes) {
  if (bytes == 1) return base[index];
  return bytes == 2 ? LOAD(f16, (__global const f16*)base, index) : LOAD(f32, (__global const f32*)base, index);
}

// Numbers spread evenly between -bound and bound.
__kernel void scramble(OUT(y), int count, int bytes, int seed, float bound) {
  OPEN_OUT(uchar, y);
  const int index = get_global_id(0);
  if (index >= count) return;
  uint bits = (uint)index * 0x9e3779b1u + (uint)seed * 0x85ebca6bu;
  bits = (bits ^ bits >> 15) * 0x2c1b3c6du;
  bits = (bits ^ bits >> 12) * 0x297a2d39u;
  const float value = (float)as_int(bits ^ bits >> 15) * 0x1p-31f * bound;
  if (bytes == 1) {
    y[index] = bits >> 24;
  } else if (bytes == 2) {
    STORE(f16, (__global f16*)y, index, value);
  } else {
    STORE(f32, (__global f32*)y, index, value);
  }
}

// Sets `differs` if any pair is further apart than the tolerance, or holds a NaN. Without one, equal bits pass.
__kernel void compare(IN(got), IN(want), OUT(differs), int count, int bytes, float tolerance) {
  OPEN_IN(uchar, got);
  OPEN_IN(uchar, want);
  OPEN_OUT(int, differs);
  const int index = get_global_id(0);
  if (index >= count) return;
  const float wanted = element(want, index, bytes);
  if (bytes == 4 && ((__global const uint*)got)[index] == as_uint(wanted) && tolerance == 0.0f) return;
  if (!(fabs(element(got, index, bytes) - wanted) <= tolerance * (1.0f + fabs(wanted))))
    atomic_or(differs, 1);
}

// One leg of a relay that uses all that a chain must provide: a grid of three axes, local memory, a barrier,
// each kind of argument, and what other work-groups wrote in the leg before.
__kernel void relay(IN(x), int leg, int4 factors, OUT(y)) {
  __local uint seen[64];
  OPEN_IN(uint, x);
  OPEN_OUT(uint, y);
  const uint item = get_local_id(0), count = GLOBAL_SIZE(0) * NUM_GROUPS(1) * NUM_GROUPS(2);
  const uint index = (get_group_id(2) * NUM_GROUPS(1) + get_global_id(1)) * GLOBAL_SIZE(0) + get_global_id(0);
  seen[item] = leg > 0 ? x[count - 1 - index] : index;
  barrier(CLK_LOCAL_MEM_FENCE);
  y[index] = seen[(item + 33) % LOCAL_SIZE(0)] * factors.w + get_group_id(0) + leg;
}

// The numbers of op::Noise, with a work-item for each. The host defines PHILOX and NORMAL.

INLINE ulong split_mix(ulong key, ulong index) {
  ulong bits = key + (index + 1) * 0x9e3779b97f4a7c15UL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9UL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebUL;
  return bits ^ (bits >> 31);
}

INLINE uint4 philox(ulong key, ulong high, ulong low) {
  uint4 words = (uint4)((uint)low, (uint)(low >> 32), (uint)high, (uint)(high >> 32));
  for (uint round = 0; round < 10; ++round) {
    words = (uint4)(mul_hi(0xcd9e8d57U, words.z) ^ words.y ^ ((uint)key + round * 0x9e3779b9U), 0xcd9e8d57U * words.z,
                    mul_hi(0xd2511f53U, words.x) ^ words.w ^ ((uint)(key >> 32) + round * 0xbb67ae85U),
                    0xd2511f53U * words.x);
  }
  return words;
}

__kernel void draw_noise(ulong2 seeds, int count, IN(draw), OUT(y)) {
  OPEN_IN(ulong, draw);
  OPEN_OUT(float, y);
  const uint index = get_global_id(0);
  if (index >= (uint)count) return;
#if PHILOX
  const uint4 words = philox(seeds.x, seeds.y, *draw + index / 4);
  const float2 pair = convert_float2((index % 4 < 2 ? words.lo : words.hi) & 0x7fffffU) * 0x1p-23f;
  const float angle = 2.0f * M_PI_F * pair.y;
  const float normal = sqrt(-2.0f * log(fmax(pair.x, 1e-7f))) * (index % 2 == 0 ? sin(angle) : cos(angle));
  y[index] = NORMAL ? normal : index % 2 == 0 ? pair.x : pair.y;
#else
  const ulong bits = split_mix(split_mix(split_mix(seeds.x, 0), *draw), index);
  const float2 pair = (convert_float2((uint2)((uint)bits, (uint)(bits >> 32)) & 0x7fffffU) + 0.5f) * 0x1p-23f;
  y[index] = NORMAL ? sqrt(-2.0f * log(pair.x)) * cos(2.0f * M_PI_F * pair.y) : pair.x;
#endif
}

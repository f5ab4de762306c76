// NVIDIA instructions that OpenCL C has no words for. Needs compute capability 8.0.

#define LOCAL_ADDRESS(pointer) ((uint)(size_t)(pointer))

// As AWAIT_EARLIER_LAUNCHES, for a kernel with registers to spare: the chain meanwhile sends for later ones' weights.
#define AWAIT_AND_PREFETCH() asm volatile("//await_earlier_launches prefetching" ::: "memory")

// Starts copying 16 bytes to local memory, or zeros where the source is not `valid`.
INLINE void start_copy(__local uint4* to, __global const void* from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(LOCAL_ADDRESS(to)), "l"(from),
               "r"(valid ? 16 : 0)
               : "memory");
}

// The same to chunk `chunk` of `to`, which lies on 128 bytes, for weights: the device's cache drops those first, and
// so keeps the code and the activations. The address ends in an exclusive or, since the assembler makes an illegal
// instruction of a policy beside a sum that it can partly keep in a uniform register.
INLINE void start_weight_copy(__local uint4* to, uint chunk, __global const void* from, bool valid) {
#if HAS_PTX == 90
#define EVICT_FIRST "0x12f0000000000000"
  asm volatile("{ .reg .b32 to; xor.b32 to, %0, %1;"
               "cp.async.cg.shared.global.L2::cache_hint [to], [%2], 16, %3, " EVICT_FIRST "; }"
               ::"r"(LOCAL_ADDRESS(to + chunk / 8 * 8)), "r"(chunk % 8 * 16), "l"(from), "r"(valid ? 16 : 0) : "memory");
#else
  start_copy(to + chunk, from, valid);
#endif
}

// Copies 4, 8 or 16 bytes, or nothing. `cache` is "ca", or "cg" for 16 bytes that pass the nearest by.
#define START_COPY_IF(condition, cache, bytes, to, from)                                                   \
  asm volatile("{ .reg .pred c; setp.ne.u32 c, %2, 0; @c cp.async." cache ".shared.global [%0], [%1], %3; }" \
               ::"r"(to), "l"(from), "r"((int)(condition)), "n"(bytes) : "memory")
#define END_COPY_GROUP() asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPY_GROUPS(left) asm volatile("cp.async.wait_group %0;" ::"n"(left) : "memory")

// Four 8x8 matrices of 16-bit elements. Each run of eight lanes gives the rows of one.
INLINE uint4 load_matrices(uint row) {
  uint a, b, c, d;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "r"(row)
               : "memory");
  return (uint4)(a, b, c, d);
}
INLINE uint4 load_matrices_transposed(uint row) {
  uint a, b, c, d;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "r"(row)
               : "memory");
  return (uint4)(a, b, c, d);
}

// A warp adds a 16x8 product. A lane holds columns 2 * (lane % 4) and the next, of row lane / 4
// in `upper` and of the row eight below in `lower`.
#define MMA_HALF "m16n8k16.row.col.f32.f16.f16.f32"
#define MMA_TF32 "m16n8k8.row.col.f32.tf32.tf32.f32"
#if INTEGERS
#define SUM_REGISTER "+r"
#define BYTES_u8 ".s32.u8.s8"
#define BYTES_i8 ".s32.s8.s8"
#else
#define SUM_REGISTER "+f"
#endif
#define MMA(form, upper, lower, a, b)                                                             \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : SUM_REGISTER((upper)[0]), SUM_REGISTER((upper)[1]), SUM_REGISTER((lower)[0]),             \
        SUM_REGISTER((lower)[1])                                                                  \
      : "r"((a).x), "r"((a).y), "r"((a).z), "r"((a).w), "r"((b).x), "r"((b).y))

INLINE uint pack_halves(float low, float high) {
  uint pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Sixteen columns of sums, rounded to half, lie as the left operand of the next MMA does.
INLINE uint4 as_left_operand(const float* upper, const float* lower) {
  return (uint4)(pack_halves(upper[0], upper[1]), pack_halves(lower[0], lower[1]), pack_halves(upper[2], upper[3]),
                 pack_halves(lower[2], lower[3]));
}

INLINE float quick_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// Adds one to a counter, or makes it zero from `last`, and gives what it held. Writes before it are seen by
// whoever counts later.
INLINE uint count_up(__global uint* counter, uint last) {
  uint before;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"(counter), "r"(last)
               : "memory");
  return before;
}

// Reads what another work-group wrote during this launch.
INLINE float4 load_coherent(__global const float4* from) {
  float x, y, z, w;
  asm volatile("ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(x), "=f"(y), "=f"(z), "=f"(w)
               : "l"(from));
  return (float4)(x, y, z, w);
}

// Tells the compiler that the whole warp holds this value, so that it can stay in a uniform register.
INLINE uint same_in_warp(uint value) {
  asm("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(value));
  return value;
}

INLINE bool in_all_lanes(bool condition) {
  uint all;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.all.pred p, p, -1; selp.u32 %0, 1, 0, p; }"
               : "=r"(all)
               : "r"((int)condition));
  return all;
}

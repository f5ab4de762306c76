// NVIDIA instructions that OpenCL C has no words for. Needs compute capability 8.0.

#define LOCAL_ADDRESS(pointer) ((uint)(size_t)(pointer))

// Starts copying 16 bytes to local memory, or zeros where the source is not `valid`.
INLINE void start_copy(__local uint4* to, __global const void* from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(LOCAL_ADDRESS(to)), "l"(from),
               "r"(valid ? 16 : 0)
               : "memory");
}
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
#define MMA(form, upper, lower, a, b)                                                             \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"((upper)[0]), "+f"((upper)[1]), "+f"((lower)[0]), "+f"((lower)[1])                    \
      : "r"((a).x), "r"((a).y), "r"((a).z), "r"((a).w), "r"((b).x), "r"((b).y))

INLINE uint pack_halves(float low, float high) {
  uint pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

INLINE float quick_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// Forms of fn_gelu, fn_gelu_tanh and fn_silu for results that are stored as half, whose rounding is as
// coarse as this tanh. Beside a tensor core, the exact forms are a large share of the work.
INLINE float quick_gate(float x, float argument) {
  float t;
  asm("tanh.approx.f32 %0, %1;" : "=f"(t) : "f"(argument));
  return fma(0.5f * x, t, 0.5f * x);
}
INLINE float fn_gelu_to_half(float x, float alpha, float beta) {
  const float square = fmin(x * x, 50.0f);  // past that the fit turns over, and tanh is 1 already
  return quick_gate(x, x * fma(fma(-3.51517e-4f, square, 0.0370056f), square, 0.797508f));
}
INLINE float fn_gelu_tanh_to_half(float x, float alpha, float beta) {
  return quick_gate(x, x * fma(0.0356774f, x * x, 0.7978846f));
}
INLINE float fn_silu_to_half(float x, float alpha, float beta) { return quick_gate(x, 0.5f * x); }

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

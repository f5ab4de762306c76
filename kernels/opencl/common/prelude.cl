// Starts every program: buffer arguments, and loads and stores for each storage type.
// The host defines HAS_PTX as the compute capability where the compiler takes inline PTX, else as 0, and
// MAX_GROUP_SIZE as the most work-items of a kernel that leaves its work-group's size open. It defines
// ROUGH_DIVISION where quotients and square roots cannot be built correctly rounded.

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define UNROLL _Pragma("unroll")
#define INLINE static inline __attribute__((always_inline))

// Marks a helper that may branch and takes no local memory. PoCL 6 turns the values that meet after a
// kernel's branches into stores and loads, and runs LLVM 18's instcombine over them in a mode that aborts
// the process if one pass leaves anything to improve. No build option prevents that, but other functions
// are not so rewritten. So there these helpers stay calls, which keeps their branches out of the kernel.
#if defined(POCL_DEVICE_ADDRESS_BITS) && __clang_major__ == 18
#define BRANCHING static __attribute__((noinline))
#else
#define BRANCHING INLINE
#endif

// Adreno's compiler may end the process where a size of the grid meets a kernel's argument in one instruction.
// Its versions before E031.45 also get vload4, conversions of whole vectors and 64-bit products wrong.
#ifdef ADRENO_COMPILER
INLINE uint in_register(uint size) {
  volatile uint kept = size;
  return kept;
}
#define LOCAL_SIZE(axis) in_register(get_local_size(axis))
#define GLOBAL_SIZE(axis) in_register(get_global_size(axis))
#define NUM_GROUPS(axis) in_register(get_num_groups(axis))
#define VLOAD4(T, i, p) ((PASTE(T, 4))((p)[4 * (i)], (p)[4 * (i) + 1], (p)[4 * (i) + 2], (p)[4 * (i) + 3]))
#undef convert_float4
#define convert_float4(v) ((float4)((float)(v).x, (float)(v).y, (float)(v).z, (float)(v).w))
typedef uint FarIndex;  // it has no buffer of over 4 GB
typedef uint FarCount;
#else
#define LOCAL_SIZE get_local_size
#define GLOBAL_SIZE get_global_size
#define NUM_GROUPS get_num_groups
#define VLOAD4(T, i, p) vload4(i, p)
typedef ulong FarIndex;
typedef long FarCount;
#endif

// get_group_id(0) for a kernel that may be launched in slices, whose work-groups have `size` work-items.
#if HAS_PTX
#define GROUP_INDEX(size) get_group_id(0)
#else
#define GROUP_INDEX(size) ((uint)get_group_id(0) + (uint)get_global_offset(0) / (size))
#endif

// Marks a kernel that needs many registers. An Intel GPU divides them among the lanes of a subgroup, and its
// compiler would rather spill a few than have fewer lanes. The host defines FEWEST_LANES as 8 or 16 there.
#ifdef FEWEST_LANES
#define MANY_REGISTERS __attribute__((intel_reqd_sub_group_size(FEWEST_LANES)))
#else
#define MANY_REGISTERS
#endif

// A buffer arrives as a handle and a byte offset:
//   __kernel void f(IN(x), OUT(y)) { OPEN_IN(X_T, x); OPEN_OUT(Y_T, y); STORE(Y_T, y, 0, LOAD(X_T, x, 0)); }
#define IN(name) __global const uchar *restrict name##_base, ulong name##_offset
#define OUT(name) __global uchar *restrict name##_base, ulong name##_offset
#define OPEN_IN(T, name) __global const T* name = (__global const T*)(name##_base + name##_offset)
#define OPEN_OUT(T, name) __global T* name = (__global T*)(name##_base + name##_offset)

// A bundle is some handles and then all their offsets, which is quicker to enqueue. A null handle
// stands for the first: f(HANDLE(y), HANDLE(x), Offsets offsets) { OPEN_BUNDLED(const X_T, x, y, 1); }
typedef struct {
  ulong of[12];
} Offsets;
#define HANDLE(name) __global uchar* name##_base
#define BUNDLED_START(name, first, place) ((name##_base ? name##_base : first##_base) + offsets.of[place])
#define OPEN_BUNDLED(T, name, first, place) __global T* name = (__global T*)BUNDLED_START(name, first, place)

// In a chain (src/backends/opencl/nvidia), a kernel may start before the last one has ended, and waits for it at once.
// One that can read constants first says where to wait instead. The whole work-group must get there.
// A compiler may move a load through a restrict pointer up past the wait, unless it has been through HAVE_READY.
#if HAS_PTX
#define AWAIT_EARLIER_LAUNCHES() asm volatile("//await_earlier_launches" ::: "memory")
// Before that, it may have the device's cache fetch anything that it expects to read, and have an address worked out.
#define PREFETCH(address) asm volatile("prefetch.global.L2 [%0];" ::"l"(address))
#define HAVE_READY(pointer) asm volatile("" : "+l"(pointer))
#else
#define AWAIT_EARLIER_LAUNCHES()
#define PREFETCH(address)
#define HAVE_READY(pointer)
#endif

// Storage types. Halves are kept as their bits, since few devices list cl_khr_fp16.
typedef float f32;
typedef ushort f16;
typedef ushort bf16;

#if HAS_PTX
INLINE float from_lane_xor(float value, int bits) {
  float other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(value), "r"(bits));
  return other;
}
INLINE float from_half(ushort bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
INLINE ushort to_half(float value) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
// Four halves stay one 64-bit word until here, or the compiler may load them one by one.
INLINE float4 from_half4(ushort4 bits) {
  float x, y, z, w;
  asm("{ .reg .b16 a, b, c, d; mov.b64 {a, b, c, d}, %4;"
      "cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; cvt.f32.f16 %2, c; cvt.f32.f16 %3, d; }"
      : "=f"(x), "=f"(y), "=f"(z), "=f"(w)
      : "l"(as_ulong(bits)));
  return (float4)(x, y, z, w);
}
INLINE ushort4 to_half4(float4 value) {
  return (ushort4)(to_half(value.x), to_half(value.y), to_half(value.z), to_half(value.w));
}
#else
BRANCHING float from_half(ushort bits) { return vload_half(0, (const half*)&bits); }
BRANCHING ushort to_half(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}
INLINE float4 from_half4(ushort4 bits) { return vload_half4(0, (const half*)&bits); }
INLINE ushort4 to_half4(float4 value) {
  ushort4 bits;
  vstore_half4_rte(value, 0, (half*)&bits);
  return bits;
}
#endif

// LOAD4(T, p, i) gives elements i to i + 3 as a float4, whatever T is. The vector forms make one
// aligned access, so the address of element i must be a multiple of the bytes they move.
#define LOAD(T, p, i) PASTE(load_, T)((p) + (i))
#define LOAD4(T, p, i) PASTE(load4_, T)((p) + (i))
#define LOAD8(T, p, i) PASTE(load8_, T)((p) + (i))
#define STORE(T, p, i, value) PASTE(store_, T)((p) + (i), value)
#define STORE4(T, p, i, value) PASTE(store4_, T)((p) + (i), value)
#define STORE8(T, p, i, value) PASTE(store8_, T)((p) + (i), value)

INLINE float load_f32(__global const f32* p) { return *p; }
INLINE float4 load4_f32(__global const f32* p) { return *(__global const float4*)p; }
INLINE float8 load8_f32(__global const f32* p) { return (float8)(load4_f32(p), load4_f32(p + 4)); }
INLINE void store_f32(__global f32* p, float value) { *p = value; }
INLINE void store4_f32(__global f32* p, float4 value) { *(__global float4*)p = value; }
INLINE void store8_f32(__global f32* p, float8 value) {
  store4_f32(p, value.lo);
  store4_f32(p + 4, value.hi);
}

INLINE float load_f16(__global const f16* p) { return from_half(*p); }
INLINE float4 load4_f16(__global const f16* p) { return from_half4(as_ushort4(*(__global const ulong*)p)); }
INLINE float8 load8_f16(__global const f16* p) {
  const uint4 bits = *(__global const uint4*)p;
  return (float8)(from_half4(as_ushort4(bits.lo)), from_half4(as_ushort4(bits.hi)));
}
INLINE void store_f16(__global f16* p, float value) { *p = to_half(value); }
INLINE void store4_f16(__global f16* p, float4 value) { *(__global uint2*)p = as_uint2(to_half4(value)); }
INLINE void store8_f16(__global f16* p, float8 value) {
  *(__global uint4*)p = (uint4)(as_uint2(to_half4(value.lo)), as_uint2(to_half4(value.hi)));
}

INLINE float from_bfloat(ushort bits) { return as_float((uint)bits << 16); }
INLINE ushort to_bfloat(float value) {
  const uint bits = as_uint(value);
  return (value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
INLINE float load_bf16(__global const bf16* p) { return from_bfloat(*p); }
INLINE float4 load4_bf16(__global const bf16* p) {
  const uint2 bits = *(__global const uint2*)p;
  return as_float4((uint4)(bits.x << 16, bits.x & 0xffff0000, bits.y << 16, bits.y & 0xffff0000));
}
INLINE float8 load8_bf16(__global const bf16* p) { return (float8)(load4_bf16(p), load4_bf16(p + 4)); }
INLINE void store_bf16(__global bf16* p, float value) { *p = to_bfloat(value); }

// Division by a number that is fixed for a launch, as a multiplication and a shift. The host
// passes divisor(n). Exact for dividends below 2^31.
typedef uint4 Divisor;  // the number, its multiplier, its shift
INLINE uint divide(uint n, Divisor d) { return (mul_hi(n, d.y) + n) >> d.z; }
// Divides *n in place and returns the remainder: peels the fastest coordinate off a flat index.
INLINE uint peel(uint* n, Divisor d) {
  const uint quotient = divide(*n, d);
  const uint remainder = *n - quotient * d.x;
  *n = quotient;
  return remainder;
}

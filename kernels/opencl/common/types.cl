// Every element type, and the ways to read and write them that kernels share.

typedef char i8;
typedef uchar u8;
typedef short i16;
typedef ushort u16;
typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;
typedef uchar b8;

// A kernel that meets bad data stores its code, and the run then fails with that step's message.
#define FAULT OUT(fault), int fault_code
#define RAISE_FAULT() (*(__global int*)(fault_base + fault_offset) = fault_code)

// A run is up to four elements, `step` apart. It moves as one vector where its address allows.
// Reading a short run repeats its last element. WIDEN and NARROW go between a stored element and
// the number it holds, which differ only for halves.
#define RUN_OF(T) PASTE(T, _run)
#define READ_RUN(T, p, step, count) PASTE(read_run_, T)(p, step, count)
#define WRITE_RUN(T, p, count, run) PASTE(write_run_, T)(p, count, run)
#define WIDEN(T, element) PASTE(widen_, T)(element)
#define NARROW(T, number) PASTE(narrow_, T)(number)
#define CONVERT(FROM, TO, element) NARROW(TO, WIDEN(FROM, element))

#define DEFINE_ELEMENT(T, Vector, Number, widen, narrow)                                               \
  typedef struct {                                                                                     \
    T at[4];                                                                                           \
  } T##_run;                                                                                           \
  BRANCHING T##_run read_run_##T(__global const T* p, int step, int count) {                           \
    const Vector v = step == 1 && count == 4 && (size_t)p % sizeof(Vector) == 0                        \
                         ? *(__global const Vector*)p                                                  \
                         : (Vector)(p[0], p[min(1, count - 1) * step], p[min(2, count - 1) * step],    \
                                    p[(count - 1) * step]);                                            \
    const T##_run run = {{v.x, v.y, v.z, v.w}};                                                        \
    return run;                                                                                        \
  }                                                                                                    \
  BRANCHING void write_run_##T(__global T* p, int count, T##_run run) {                                \
    if (count == 4 && (size_t)p % sizeof(Vector) == 0) {                                               \
      *(__global Vector*)p = (Vector)(run.at[0], run.at[1], run.at[2], run.at[3]);                     \
      return;                                                                                          \
    }                                                                                                  \
    UNROLL for (int i = 0; i < 4; ++i) {                                                               \
      if (i < count) p[i] = run.at[i];                                                                 \
    }                                                                                                  \
  }                                                                                                    \
  INLINE Number widen_##T(T element) { return widen(element); }                                        \
  INLINE T narrow_##T(Number number) { return narrow(number); }

DEFINE_ELEMENT(f32, float4, float, , )
DEFINE_ELEMENT(f16, ushort4, float, from_half, to_half)
DEFINE_ELEMENT(bf16, ushort4, float, from_bfloat, to_bfloat)
DEFINE_ELEMENT(i8, char4, char, , )
DEFINE_ELEMENT(u8, uchar4, uchar, , )
DEFINE_ELEMENT(b8, uchar4, uchar, , )
DEFINE_ELEMENT(i16, short4, short, , )
DEFINE_ELEMENT(u16, ushort4, ushort, , )
DEFINE_ELEMENT(i32, int4, int, , )
DEFINE_ELEMENT(u32, uint4, uint, , )
DEFINE_ELEMENT(i64, long4, long, , )
DEFINE_ELEMENT(u64, ulong4, ulong, , )

// The larger or smaller number; a NaN wins.
#define LARGER(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

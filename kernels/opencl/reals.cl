// Reads and writes real numbers, WIDTH (1 or 4) at a time, whether they are stored as floats,
// halves or quantised integers. One kernel then serves all three.

typedef float2 Scaling;  // scale and zero point; floats ignore it

#define READ(T, p, i, scaling) PASTE(read_, T)((p) + (i), scaling)
#define WRITE(T, p, i, scaling, reals) PASTE(write_, T)((p) + (i), scaling, reals)

#if WIDTH == 4
#define WIDE(name) PASTE(name, 4)
#define SUM_OF(v) (((v).x + (v).y) + ((v).z + (v).w))
#define MAX_OF(v) fmax(fmax((v).x, (v).y), fmax((v).z, (v).w))
#else
#define WIDE(name) name
#define SUM_OF(v) (v)
#define MAX_OF(v) (v)
#endif

typedef WIDE(float) Reals;

#define DEFINE_FLOAT(T)                                                                      \
  INLINE Reals read_##T(__global const T* p, Scaling unused) { return WIDE(LOAD)(T, p, 0); } \
  INLINE void write_##T(__global T* p, Scaling unused, Reals v) { WIDE(STORE)(T, p, 0, v); }

#define DEFINE_QUANTIZED(T, Name)                                                                       \
  INLINE Reals read_##T(__global const T* p, Scaling scaling) {                                         \
    return (WIDE(convert_float)(*(__global const WIDE(Name)*)p) - scaling.y) * scaling.x;               \
  }                                                                                                     \
  INLINE void write_##T(__global T* p, Scaling scaling, Reals v) {                                      \
    *(__global WIDE(Name)*)p = PASTE(WIDE(convert_##Name), _sat)(rint(v / scaling.x) + scaling.y);      \
  }

DEFINE_FLOAT(f32)
DEFINE_FLOAT(f16)
DEFINE_QUANTIZED(i8, char)
DEFINE_QUANTIZED(u8, uchar)
DEFINE_QUANTIZED(i16, short)
DEFINE_QUANTIZED(u16, ushort)

// Reads and writes real numbers, WIDTH (1 or 4) at a time, whether they are stored as floats,
// halves or quantised integers. One kernel then serves all three. Follows width.cl.

typedef float2 Scaling;  // scale and zero point; floats ignore it

#define READ(T, p, i, scaling) PASTE(read_, T)((p) + (i), scaling)
// The same where `exists`, and otherwise zero without a load. Only the load itself is conditional,
// so that a run of these has all its loads in flight before the first conversion waits.
#define READ_IF(exists, T, p, i, scaling) PASTE(read_if_, T)(exists, (p) + (i), scaling)
#define WRITE(T, p, i, scaling, reals) PASTE(write_, T)((p) + (i), scaling, reals)
// For a quantised T, and numbers that count in its steps already.
#define WRITE_STEPS(T, p, i, scaling, steps) PASTE(write_steps_, T)((p) + (i), scaling, steps)

#if WIDTH == 4
#define HALF_BITS ulong
#define SUM_OF(v) (((v).x + (v).y) + ((v).z + (v).w))
#define MAX_OF(v) fmax(fmax((v).x, (v).y), fmax((v).z, (v).w))
#else
#define HALF_BITS ushort
#define SUM_OF(v) (v)
#define MAX_OF(v) (v)
#endif

#define DEFINE_READS(T, Bits, zero, decoded)                                   \
  INLINE Reals read_if_##T(bool exists, __global const T* p, Scaling scaling) { \
    Bits bits = (Bits)(zero);                                                  \
    if (exists) bits = *(__global const Bits*)p;                               \
    return decoded;                                                            \
  }                                                                            \
  INLINE Reals read_##T(__global const T* p, Scaling scaling) { return read_if_##T(true, p, scaling); }

#define DEFINE_QUANTIZED(T, Name)                                                                   \
  DEFINE_READS(T, WIDE(Name), (Name)scaling.y, (WIDE(convert_float)(bits) - scaling.y) * scaling.x) \
  BRANCHING void write_steps_##T(__global T* p, Scaling scaling, Reals steps) {                     \
    *(__global WIDE(Name)*)p = PASTE(WIDE(convert_##Name), _sat)(rint(steps) + scaling.y);          \
  }                                                                                                 \
  DEFINE_WRITE(T)

#define DEFINE_WRITE(T)                                            \
  INLINE void write_##T(__global T* p, Scaling scaling, Reals v) { \
    write_steps_##T(p, scaling, WIDE(steps_of)(v, scaling.x));     \
  }

// Four bytes at a time, without conversions. `least` is the lowest.
#define DEFINE_BYTES(T, least)                                                                        \
  INLINE Reals read_if_##T(bool exists, __global const T* p, Scaling scaling) {                       \
    uint bytes = ((int)scaling.y & 255) * 0x01010101u;                                                \
    if (exists) bytes = *(__global const uint*)p;                                                     \
    return steps_in(bytes, scaling.y - least, FLIP_##T) * scaling.x;                                  \
  }                                                                                                   \
  INLINE Reals read_##T(__global const T* p, Scaling scaling) { return read_if_##T(true, p, scaling); } \
  INLINE void write_steps_##T(__global T* p, Scaling scaling, Reals steps) {                          \
    const float zero_point = scaling.y - least;                                                       \
    *(__global uint*)p = bytes_of(fmin(fmax(steps, -zero_point), 255 - zero_point), (int)zero_point, FLIP_##T); \
  }                                                                                                   \
  DEFINE_WRITE(T)

DEFINE_READS(f32, Reals, 0.0f, bits)
DEFINE_READS(f16, HALF_BITS, 0, WIDE(from_half)(WIDE(as_ushort)(bits)))
INLINE void write_f32(__global f32* p, Scaling unused, Reals v) { WIDE(STORE)(f32, p, 0, v); }
INLINE void write_f16(__global f16* p, Scaling unused, Reals v) { WIDE(STORE)(f16, p, 0, v); }
#if WIDTH == 4
DEFINE_BYTES(i8, -128)
DEFINE_BYTES(u8, 0)
#else
DEFINE_QUANTIZED(i8, char)
DEFINE_QUANTIZED(u8, uchar)
#endif
DEFINE_QUANTIZED(i16, short)
DEFINE_QUANTIZED(u16, ushort)

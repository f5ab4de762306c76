// Float arithmetic whose bits are the same on every device, for quantised results. OpenCL promises correctly
// rounded sums and products, but lets a compiler fuse them, a quotient be 2.5 ulp off, and subnormals be zero.

// A product that is not fused with an addition, even by a compiler that ignores the pragma.
BRANCHING float rounded_product(float a, float b) {
#pragma OPENCL FP_CONTRACT OFF
  const float product = a * b;
  return product == 0.0f ? 0.0f : product;
}
INLINE float4 rounded_product4(float4 a, float4 b) {
  return (float4)(rounded_product(a.x, b.x), rounded_product(a.y, b.y), rounded_product(a.z, b.z),
                  rounded_product(a.w, b.w));
}

// The bits of a positive number as a mantissa of 24 bits (x) and its exponent (y).
INLINE int2 normalized(int bits) {
  const int shift = max(clz(bits) - 8, 0);
  return (int2)((bits << shift & 0x7fffff) | 0x800000, max(bits >> 23, 1) - shift);
}

// a / b as IEEE 754 rounds it. The device's quotient is only a first guess, which may be 60 ulp off.
BRANCHING float rounded_quotient(float a, float b) {
  const int a_bits = as_int(a) & INT_MAX, b_bits = as_int(b) & INT_MAX, infinite = 0x7f800000;
  if (a_bits == 0 || b_bits == 0 || a_bits >= infinite || b_bits >= infinite) return a / b;
  const int2 top = normalized(a_bits), bottom = normalized(b_bits);
  const int raise = top.x < bottom.x ? 1 : 0;
  const uint dividend = top.x << raise, divisor = bottom.x;
  const int exponent = top.y - raise - bottom.y + 127;

  const uint guess = (uint)((float)dividend / (float)divisor * 0x1p23f) - 64;
  const uint excess = (dividend << 23) - guess * divisor;
  const uint rest = excess % divisor;
  // Two more bits: the half, and whether anything else is left.
  const uint bits = (guess + excess / divisor) << 2 | (2 * rest >= divisor ? 2 : 0) | (rest != 0 ? 1 : 0);
  const int dropped = clamp(3 - exponent, 2, 28);
  const uint mantissa = (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
  const uint magnitude = exponent >= 255 ? infinite : ((max(exponent, 1) - 1) << 23) + mantissa;
  return as_float(magnitude | ((as_uint(a) ^ as_uint(b)) & 0x80000000u));
}

// rint(rounded_quotient(x, scale)) as far as 16 bits can tell, and zero for NaN. Away from ties the device's
// own quotient rounds the same way.
BRANCHING float steps_of(float x, float scale) {
  float steps = x / scale;
  const bool near_tie = fabs(fabs(steps - rint(steps)) - 0.5f) <= fabs(steps) * 0x1p-19f;
  if (near_tie || fabs(scale) < 0x1p-100f || fabs(scale) > 0x1p100f) steps = rounded_quotient(x, scale);
  return steps != steps ? 0.0f : rint(steps);
}
INLINE float4 steps_of4(float4 x, float scale) {
  return (float4)(steps_of(x.x, scale), steps_of(x.y, scale), steps_of(x.z, scale), steps_of(x.w, scale));
}

// Adding this rounds a small number to even, and leaves it in the low bits. A GPU's own conversions are several
// times as slow.
#define ROUNDER 0x1.8p23f

// Four bytes from numbers in steps, which must fit once they are rounded and moved by `zero_point`. That counts
// from the lowest byte, and `flip` is 0x80808080 for signed ones.
INLINE uint bytes_of(float4 steps, int zero_point, uint flip) {
  const uint4 bits = as_uint4(steps + ROUNDER);
  const uint sum = bits.x + (bits.y << 8) + (bits.z << 16) + (bits.w << 24);
  return (sum + ((uint)zero_point - as_uint(ROUNDER)) * 0x01010101u) ^ flip;
}

// The other way: each byte less the zero point.
INLINE float4 steps_in(uint bytes, float zero_point, uint flip) {
  bytes ^= flip;
#if HAS_PTX
  uint x, y, z, w;
  asm("prmt.b32 %0, %4, %5, 0x7650; prmt.b32 %1, %4, %5, 0x7651; prmt.b32 %2, %4, %5, 0x7652;"
      "prmt.b32 %3, %4, %5, 0x7653;"
      : "=&r"(x), "=&r"(y), "=&r"(z), "=&r"(w)
      : "r"(bytes), "r"(as_uint(ROUNDER)));
  const uint4 bits = (uint4)(x, y, z, w);
#else
  const uint4 bits = ((uint4)(bytes, bytes >> 8, bytes >> 16, bytes >> 24) & 255) | as_uint(ROUNDER);
#endif
  return as_float4(bits) - (ROUNDER + zero_point);
}
#define FLIP_u8 0
#define FLIP_i8 0x80808080u

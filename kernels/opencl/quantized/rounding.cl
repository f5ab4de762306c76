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

// Adds the products of four bytes of `a` and four signed bytes of `b` to a sum, in one instruction. Each vendor has
// its own name for that. The host defines one of the DOT_* below, and SIGNED_A as what that one takes.

#if defined(DOT_KHR)
INLINE int dot_bytes(uint a, uint b, int sum) { return sum + dot_4x8packed_us_int(a, b); }
#elif defined(DOT_ARM_ACCUMULATE)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
INLINE int dot_bytes(uint a, uint b, int sum) { return arm_dot_acc(as_char4(a), as_char4(b), sum); }
#elif defined(DOT_ARM)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
INLINE int dot_bytes(uint a, uint b, int sum) { return sum + arm_dot(as_char4(a), as_char4(b)); }
#elif defined(DOT_QUALCOMM)
#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
INLINE int dot_bytes(uint a, uint b, int sum) { return qcom_dot8_acc(b, a, sum); }
#elif defined(DOT_PTX)
INLINE int dot_bytes(uint a, uint b, int sum) {
#if !SIGNED_A
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
#else
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
#endif
  return sum;
}
#endif

// A fusion group of element-wise operators in one pass. The host defines:
//
//   OPERANDS(X)   X(name, type) for each tensor that is read
//   CONSTANTS     further parameters, each ", float name"
//   STATEMENTS    the group, from one element of each operand to `result`
//   Y_T           the type that is stored

#define DEQUANTIZE(stored, scale, zero_point) rounded_product((float)(stored) - (zero_point), scale)
#define QUANTIZE(T, real, scale, zero_point) ROUND_STEPS(T, steps_of(real, scale), zero_point)
#define ROUND_STEPS(T, steps, zero_point) PASTE(round_to_, T)(steps, zero_point)
#define CHECK_DIVISOR(b) raise_if((b) == 0, fault_base, fault_offset, fault_code)

// Groups are of endless variety, so whatever may branch in one is a BRANCHING function.
BRANCHING i8 round_to_i8(float x, float zero_point) { return convert_char_sat(rint(x) + zero_point); }
BRANCHING u8 round_to_u8(float x, float zero_point) { return convert_uchar_sat(rint(x) + zero_point); }
BRANCHING i16 round_to_i16(float x, float zero_point) { return convert_short_sat(rint(x) + zero_point); }
BRANCHING u16 round_to_u16(float x, float zero_point) { return convert_ushort_sat(rint(x) + zero_point); }
BRANCHING int truncate_to_int(float x) { return isnan(x) ? 0 : convert_int_sat(x); }
BRANCHING uint truncate_to_uint(float x) { return isnan(x) ? 0 : convert_uint_sat(x); }
BRANCHING long truncate_to_long(float x) { return isnan(x) ? 0 : convert_long_sat(x); }
BRANCHING void raise_if(bool is_bad, __global uchar* fault_base, ulong fault_offset, int fault_code) {
  if (is_bad) RAISE_FAULT();
}

#define DECLARE_HANDLE(name, T) HANDLE(name),
#define DECLARE_STRIDES(name, T) , PerAxis name##_strides
#define FETCH(name, T)                                                                                \
  __global const T* name##_start = (__global const T*)BUNDLED_START(name, y, ++place);                \
  const RUN_OF(T) name##_run =                                                                        \
      READ_RUN(T, name##_start + offset_of(&position, &name##_strides), name##_strides.of[0], position.count);
#define PICK(name, T) const T name = name##_run.at[i];

__kernel void elementwise(HANDLE(y), OPERANDS(DECLARE_HANDLE) Offsets offsets, Walk walk, FAULT,
                          PerAxis y_strides OPERANDS(DECLARE_STRIDES) CONSTANTS) {
  if (get_global_id(0) >= walk.items) return;
  int place = 0;
  OPEN_BUNDLED(Y_T, y, y, place);
  const Position position = locate(&walk, get_global_id(0));
  OPERANDS(FETCH)
  RUN_OF(Y_T) results;
  UNROLL for (int i = 0; i < 4; ++i) {
    OPERANDS(PICK)
    STATEMENTS
    results.at[i] = NARROW(Y_T, result);
  }
  WRITE_RUN(Y_T, y + offset_of(&position, &y_strides), position.count, results);
}

// A chain of element-wise operators in one pass. The host defines:
//
//   OPERANDS(X)   X(name, type) for each tensor that is read
//   CONSTANTS     further parameters, each ", float name"
//   STATEMENTS    the chain, from one element of each operand to `result`
//   Y_T           the type that is stored

#define DEQUANTIZE(stored, scale, zero_point) (((float)(stored) - (zero_point)) * (scale))
#define QUANTIZE(T, real, scale, zero_point) PASTE(saturate_, T)(rint((real) / (scale)) + (zero_point))
#define saturate_i8 convert_char_sat
#define saturate_u8 convert_uchar_sat
#define saturate_i16 convert_short_sat
#define saturate_u16 convert_ushort_sat

#define DECLARE(name, T) , IN(name), PerAxis name##_strides
#define FETCH(name, T)                                                                                    \
  const RUN_OF(T) name##_run =                                                                            \
      READ_RUN(T, (__global const T*)(name##_base + name##_offset) + offset_of(&position, &name##_strides), \
               name##_strides.of[0], position.count);
#define PICK(name, T) const T name = name##_run.at[i];

__kernel void elementwise(Walk walk, FAULT, OUT(y), PerAxis y_strides OPERANDS(DECLARE) CONSTANTS) {
  if (get_global_id(0) >= walk.items) return;
  OPEN_OUT(Y_T, y);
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

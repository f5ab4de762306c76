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

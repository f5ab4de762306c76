// A function of one integer, looked up by its bits. X_T and Y_T are unsigned.

__kernel void look_up_each(int count, IN(table), IN(x), OUT(y)) {
  if (get_global_id(0) >= count) return;
  OPEN_IN(Y_T, table);
  OPEN_IN(X_T, x);
  OPEN_OUT(Y_T, y);
  y[get_global_id(0)] = table[x[get_global_id(0)]];
}

// The total shows which digits came, and in what order.

__kernel void append_digit(OUT(total), int digit) {
  OPEN_OUT(uint, total);
  *total = 7 * *total + digit;
}

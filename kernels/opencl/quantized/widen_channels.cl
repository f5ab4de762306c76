// Copies an image of bytes from any strides, and pads each group's channels to whole words with anything. A GEMM
// can then gather it by words.

__kernel void widen_channels(IN(x), OUT(y), int items, Divisor words, Divisor groups, Divisor width,
                             Divisor height, int channels, int4 strides) {
  OPEN_IN(uchar, x);
  OPEN_OUT(uchar4, y);
  uint image = get_global_id(0);
  const int first = peel(&image, words) * 4;
  int at = peel(&image, groups) * channels * strides.x;
  at += peel(&image, width) * strides.y;
  at += peel(&image, height) * strides.z;
  at += image * strides.w;
  const int4 places = at + min(first + (int4)(0, 1, 2, 3), channels - 1) * strides.x;
  if (get_global_id(0) < items) y[get_global_id(0)] = (uchar4)(x[places.x], x[places.y], x[places.z], x[places.w]);
}

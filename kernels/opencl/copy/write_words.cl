// Writes a few words that came as an argument. The host mirrors Words.

#define MOST_WORDS 15

typedef struct {
  uint count, of[MOST_WORDS];
} Words;

__kernel void write_words(OUT(y), Words words) {
  OPEN_OUT(uint, y);
  if (get_global_id(0) != 0) return;
  UNROLL for (int i = 0; i < MOST_WORDS; ++i) {
    if (i < words.count) y[i] = words.of[i];
  }
}

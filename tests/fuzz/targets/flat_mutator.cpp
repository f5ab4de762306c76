#include "tests/fuzz/targets/mutations.hpp"
#include "tests/fuzz/targets/target.hpp"

// A flatbuffer is all offsets, so most changes must leave its bytes where they are.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t capacity,
                                               unsigned seed) {
  inlay::fuzz::Mutator mutator(seed);
  if (mutator.one_in(5)) return LLVMFuzzerMutate(data, size, capacity);
  mutator.change_number({data, size});
  return size;
}

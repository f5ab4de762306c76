#include "tests/fuzz/targets/mutations.hpp"
#include "tests/fuzz/targets/target.hpp"

namespace {

std::string_view text_of(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

std::size_t hand_back(const std::string& message, std::uint8_t* data, std::size_t capacity) {
  return message.copy(reinterpret_cast<char*>(data), capacity);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  inlay::fuzz::run_file({data, size});
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t capacity,
                                               unsigned seed) {
  inlay::fuzz::Mutator mutator(seed);
  if (mutator.one_in(10)) return LLVMFuzzerMutate(data, size, capacity);
  return hand_back(mutator.change_field(text_of(data, size)), data, capacity);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second, std::size_t second_size,
                                                 std::uint8_t* data, std::size_t capacity, unsigned seed) {
  inlay::fuzz::Mutator mutator(seed);
  return hand_back(mutator.graft_field(text_of(first, first_size), text_of(second, second_size)), data,
                   capacity);
}

#include "tests/fuzz/targets/forgery.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace inlay::fuzz;
  run_file(forged({data, size}, runtime().options()));
  return 0;
}

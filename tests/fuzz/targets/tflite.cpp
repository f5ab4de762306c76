#include "tests/fuzz/targets/target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  inlay::fuzz::run_file({data, size});
  return 0;
}

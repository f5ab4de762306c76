#pragma once

#include <cstddef>

// A program that links amx_stand_in.cpp has AMX on any processor with AVX-512's VNNI and BF16. The real
// instructions trap, and are carried out in scalar code. One that AMX would refuse ends the program.

namespace inlay::test {

struct AmxStandIn {
  bool is_refused = false;  // by the system
  std::size_t requests = 0;
};

// Null where AMX is real, or cannot be stood in for.
AmxStandIn* amx_stand_in();

// Counts of all threads so far.
std::size_t amx_products();
std::size_t threads_holding_tiles();

}  // namespace inlay::test

#pragma once

#include <thread>

namespace inlay::detail {

/// Call it for every thread that Inlay starts. No thread can end while Windows closes a DLL, so there a DLL
/// that holds Inlay stays open until they all have. src/platform defines it.
void keep_code_for(std::thread& thread);

}  // namespace inlay::detail

#pragma once

#include <inlay/result.hpp>

#include "src/cli/arguments.hpp"

namespace inlay::cli {

// Each prints its results on standard output, and leaves a failure for main() to report.
Status run(const Arguments& arguments);
Status generate(const Arguments& arguments);
Status bench(const Arguments& arguments);
Status inspect(const Arguments& arguments);
Status profile(const Arguments& arguments);
Status verify(const Arguments& arguments);
Status compile(const Arguments& arguments);
Status cache_list(const Arguments& arguments);
Status cache_purge(const Arguments& arguments);
Status devices(const Arguments& arguments);
Status check_devices(const Arguments& arguments);
Status schema(const Arguments& arguments);

}  // namespace inlay::cli

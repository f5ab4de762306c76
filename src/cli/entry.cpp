#include "src/cli/command_line.hpp"
#include "src/platform/program.hpp"

int inlay::detail::program_main(int argc, char** argv) { return cli::execute(argc, argv); }

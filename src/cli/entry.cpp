#include "src/cli/command_line.hpp"

int main(int argc, char** argv) { return inlay::cli::execute(argc, argv); }

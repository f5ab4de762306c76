#include "src/platform/program.hpp"

int main(int argc, char** argv) { return inlay::detail::program_main(argc, argv); }

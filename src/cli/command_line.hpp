#pragma once

namespace inlay::cli {

/// The whole `inlay` program, for `main` and for the Python package's command. Returns the exit status.
int execute(int argc, char** argv);

}  // namespace inlay::cli

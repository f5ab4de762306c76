#pragma once

namespace inlay::detail {

/// A program defines this in place of `main`, and is built with `program_entry`. Its arguments and its output
/// are then UTF-8 on Windows too, and its standard streams are binary.
int program_main(int argc, char** argv);

}  // namespace inlay::detail

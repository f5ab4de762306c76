#pragma once

#include <set>
#include <string>
#include <vector>

#include "src/formats/tflite/file/file_model.hpp"

// The signatures of a file have their resource variables in common.

namespace inlay::detail::tflite {

/// The name of the variable that a VAR_HANDLE stands for.
std::string variable_name(const FileOperator& handle);

/// The CALL_ONCE operators that give the variables of an entry subgraph their first values: its own, or else
/// those of another signature.
std::vector<const FileOperator*> initializers_of(const FileModel& file, int entry);

/// The variables that may be written after they are initialised, if the file has another entry subgraph.
std::set<std::string> variables_written_elsewhere(const FileModel& file, int entry);

}  // namespace inlay::detail::tflite

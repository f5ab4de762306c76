#pragma once

#include <map>
#include <string>

#include <inlay/detail/graph/graph.hpp>

#include "src/formats/tflite/file/file_model.hpp"

namespace inlay::detail::tflite {

/// For each random operator, the variable that counts what it has drawn, with its first value.
std::map<std::string, TensorInfo> draw_counters(const FileModel& file);

}  // namespace inlay::detail::tflite

#pragma once

#include <vector>

#include "src/formats/tflite/file/file_model.hpp"

namespace inlay::detail::tflite {

/// The uncompressed entries of a zip archive at the end of `file`, where metadata writers put labels and
/// vocabularies. Other trailing bytes, and entries that are compressed or damaged, are passed over.
std::vector<FileMetadata> zipped_files(Bytes file);

}  // namespace inlay::detail::tflite

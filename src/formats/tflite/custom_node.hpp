#pragma once

#include <inlay/ops/custom.hpp>

#include "src/formats/tflite/file/file_model.hpp"
#include "src/formats/tflite/operators.hpp"

namespace inlay::detail::tflite {

/// The application's operator for `op`, or null. One without a domain comes before any other of that name.
std::shared_ptr<const CustomOperator> find_registered(const CustomOperators& operators,
                                                      const FileOperator& op);

/// Lowers every operator that find_registered finds.
const OperatorRule& registered_rule();

}  // namespace inlay::detail::tflite

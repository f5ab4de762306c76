#pragma once

#include <map>
#include <string>
#include <vector>

#include <inlay/ops/custom.hpp>

#include "src/formats/tflite/file/file_model.hpp"

namespace inlay::detail::tflite {

/// The numbers and lists of numbers in a custom operator's FlexBuffers map.
class CustomOptions {
 public:
  static CustomOptions read(Bytes bytes);

  double number(const std::string& key, double fallback = 0) const;
  /// Saturated to the range of int32.
  std::int64_t integer(const std::string& key, std::int64_t fallback = 0) const;
  std::vector<std::int64_t> integers(const std::string& key) const;

 private:
  std::map<std::string, std::vector<double>> entries_;
};

/// Options of any form, for an operator of the application's.
Attributes attributes_of(Bytes options);

}  // namespace inlay::detail::tflite

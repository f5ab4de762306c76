#pragma once

#include <map>
#include <string>
#include <vector>

#include "src/tflite/model_file.hpp"

namespace inlay::detail::tflite {

/// Collects everything that a model needs and Inlay lacks, for one report.
class Missing {
 public:
  void add(const FileOperator& op, const std::string& node, const std::string& reason);
  /// An input or output that Inlay cannot take or give.
  void add_port(const std::string& name, const std::string& reason);
  bool empty() const { return nodes_by_need_.empty(); }
  Status report() const;

 private:
  std::map<std::string, std::vector<std::string>> nodes_by_need_;
};

/// As "CONV_2D", "custom operator FlexErf" or "builtin operator 300".
std::string operator_title(const FileOperator& op);

}  // namespace inlay::detail::tflite

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace inlay {

class Graph;

/// Reads or writes an operator's attributes. Printing, comparing and saving all go through it.
class FieldVisitor {
 public:
  virtual ~FieldVisitor() = default;

  virtual void operator()(const char* name, std::int64_t& field) = 0;
  virtual void operator()(const char* name, float& field) = 0;
  virtual void operator()(const char* name, std::string& field) = 0;
  virtual void operator()(const char* name, std::vector<std::int64_t>& field) = 0;
  virtual void operator()(const char* name, std::shared_ptr<const Graph>& field) = 0;

  /// Booleans and enumerations travel as integers; structs list their own fields.
  template <class Field>
  void operator()(const char* name, Field& field) {
    if constexpr (std::is_class_v<Field>) {
      field.fields(*this);
    } else {
      auto number = static_cast<std::int64_t>(field);
      (*this)(name, number);
      field = static_cast<Field>(number);
    }
  }
};

}  // namespace inlay

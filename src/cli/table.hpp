#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace inlay::cli {

/// Rows of text, printed in aligned columns.
class Table {
 public:
  enum class Align : std::uint8_t { left, right };
  struct Column {
    Column(const char* heading, Align side = Align::left) : title(heading), align(side) {}
    const char* title;
    Align align;
  };

  /// Without titles there is no line of headings.
  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  void add(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
  /// Leaves out the columns in which every cell is empty.
  void print() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

inline Table::Column numbers(const char* title) { return {title, Table::Align::right}; }

std::string format_fixed(double value, int decimals);
/// Five significant digits.
std::string format_number(double value);
std::string format_bytes(std::uint64_t bytes);
std::string format_duration(double seconds);
/// With spaces for control characters: names come from the model, and must not be able to drive the terminal.
std::string printable(std::string text);
/// At most `width` characters, with the middle left out.
std::string shortened(const std::string& text, std::size_t width = 48);

}  // namespace inlay::cli

#include "src/cli/table.hpp"

#include <algorithm>
#include <cstdio>
#include <iterator>

namespace inlay::cli {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; }

std::size_t width_of(const std::string& text) {
  return std::count_if(text.begin(), text.end(), starts_character);
}

bool is_control(char byte) { return static_cast<unsigned char>(byte) < 0x20 || byte == 0x7f; }

}  // namespace

void Table::print() const {
  std::vector<std::size_t> widths(columns_.size());
  std::vector<std::string> titles;
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    titles.emplace_back(columns_[column].title);
    for (const auto& row : rows_) widths[column] = std::max(widths[column], width_of(row[column]));
    if (widths[column] > 0) widths[column] = std::max(widths[column], titles.back().size());
  }
  const auto print_row = [&](const std::vector<std::string>& cells) {
    std::string line;
    for (std::size_t column = 0; column < columns_.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string padding(widths[column] - width_of(cells[column]), ' ');
      line += columns_[column].align == Align::left ? cells[column] + padding : padding + cells[column];
      line += "  ";
    }
    line = printable(std::move(line));
    line.erase(line.find_last_not_of(' ') + 1);
    if (!line.empty()) std::puts(line.c_str());
  };
  print_row(titles);
  for (const auto& row : rows_) print_row(row);
}

std::string format_fixed(double value, int decimals) {
  char text[64];
  std::snprintf(text, sizeof text, "%.*f", decimals, value);
  return text;
}

std::string format_number(double value) {
  char text[32];
  std::snprintf(text, sizeof text, "%.5g", value);
  return text;
}

std::string format_bytes(std::uint64_t bytes) {
  constexpr const char* units[] = {" B", " KiB", " MiB", " GiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < std::size(units); ++unit) amount /= 1024;
  return format_fixed(amount, unit == 0 ? 0 : 1) + units[unit];
}

std::string format_duration(double seconds) {
  if (seconds >= 1) return format_fixed(seconds, 2) + " s";
  if (seconds >= 1e-3) return format_fixed(seconds * 1e3, 2) + " ms";
  return format_fixed(seconds * 1e6, 1) + " us";
}

std::string printable(std::string text) {
  std::replace_if(text.begin(), text.end(), is_control, ' ');
  return text;
}

std::string shortened(const std::string& text, std::size_t width) {
  if (text.size() <= width) return text;
  // The end of a node's name tells most.
  std::size_t head = width / 4;
  std::size_t tail = text.size() - (width - head - 3);
  while (head > 0 && !starts_character(text[head])) --head;
  while (tail < text.size() && !starts_character(text[tail])) ++tail;
  return text.substr(0, head) + "..." + text.substr(tail);
}

}  // namespace inlay::cli

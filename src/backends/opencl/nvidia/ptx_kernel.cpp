#include "src/backends/opencl/nvidia/ptx_kernel.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>

namespace inlay::detail::opencl {
namespace {

using Words = std::vector<std::string_view>;

bool in_word(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || std::string_view("_$%.").find(letter) != std::string_view::npos;
}

/// Reads a line such as `.param .align 16 .b8 name[288],`.
Result<PtxKernel::Variable> declared(const Words& words) {
  const auto unknown = [] { return fail(ErrorCode::unsupported, "it has a declaration of an unknown form"); };
  PtxKernel::Variable variable{.alignment = 0};
  std::size_t at = 1;
  for (; at < words.size() && words[at].starts_with('.'); ++at) {
    const std::string_view word = words[at];
    const std::size_t bits = word.size() > 2 ? ptx_number(word.substr(2)) : 0;
    if (word == ".align" && at + 1 < words.size()) {
      variable.alignment = ptx_number(words[++at]);
    } else if (word == ".ptr" || word == ".global") {
      variable.is_pointer = true;
    } else if (bits >= 8) {
      variable.bytes = bits / 8;
    } else {
      return unknown();
    }
  }
  if (at >= words.size() || at + 2 < words.size() || variable.bytes == 0) return unknown();
  // A pointer's .align is that of what it points to.
  if (variable.alignment == 0 || variable.is_pointer) variable.alignment = variable.bytes;
  variable.name = words[at];
  if (at + 1 < words.size()) variable.bytes *= ptx_number(words[at + 1]);
  return variable;
}

void note_outer_variable(const Words& words, std::set<std::string_view>& names) {
  const auto is_space = [](std::string_view word) {
    return word == ".const" || word == ".global" || word == ".shared";
  };
  const auto name =
      std::ranges::find_if(words, [](std::string_view word) { return word[0] > '9' || word[0] == '$'; });
  if (name != words.end() && std::any_of(words.begin(), name, is_space)) names.insert(*name);
}

}  // namespace

std::size_t ptx_number(std::string_view word) {
  std::size_t value = 0;
  std::from_chars(word.data(), word.data() + word.size(), value);
  return value;
}

std::vector<std::string_view> ptx_words(std::string_view line) {
  line = line.substr(0, line.find("//"));
  Words words;
  for (std::size_t start = 0, end = 0; start < line.size(); start = end + 1) {
    for (end = start; end < line.size() && in_word(line[end]);) ++end;
    if (end > start) words.push_back(line.substr(start, end - start));
  }
  return words;
}

Result<PtxKernel> PtxKernel::find(std::string_view program, std::string_view name) {
  enum class Part : std::uint8_t { outside, header, body };
  Part part = Part::outside;
  PtxKernel kernel;
  for (std::size_t start = 0, end = 0; start < program.size(); start = end + 1) {
    end = std::min(program.find('\n', start), program.size());
    const std::string_view line = program.substr(start, end - start);
    // Only the braces of a whole function stand in the first column.
    if (part == Part::body && line == "}") return kernel;
    if (part == Part::outside && !line.starts_with('.')) continue;
    const Words words = ptx_words(line);
    const std::string_view first = words.empty() ? "" : words[0];
    if (part == Part::body && first == ".shared") {
      INLAY_ASSIGN(kernel.local_arrays.emplace_back(), declared(words));
    } else if (part == Part::body) {
      kernel.lines.push_back(line);
    } else if (part == Part::header && first == ".param") {
      INLAY_ASSIGN(kernel.parameters.emplace_back(), declared(words));
    } else if (part == Part::header) {
      if (first == ".reqntid" && words.size() > 1) kernel.group_size = ptx_number(words[1]);
      if (line == "{") part = Part::body;
    } else if (first == ".entry" && words.back() == name) {
      part = Part::header;
    } else if (first == ".version") {
      kernel.version = words.back();
    } else {
      note_outer_variable(words, kernel.outer_names);
    }
  }
  return fail(ErrorCode::unsupported, "its PTX was not found");
}

}  // namespace inlay::detail::opencl

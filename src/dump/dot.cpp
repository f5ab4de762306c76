#include "src/dump/dot.hpp"

#include <algorithm>
#include <bit>
#include <string_view>

namespace inlay::detail {
namespace {

/// The bytes of the printable UTF-8 character that `text` starts with, or 0 if it starts with anything else.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3fU);
  }
  constexpr char32_t least[] = {0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= least[length - 2] && code <= 0x10ffff && !surrogate ? length : 0;
}

/// A name as one line of a label, in which Graphviz reads both backslashes and HTML entities.
std::string label_line(std::string_view name) {
  constexpr std::size_t longest = 80;
  std::string line;
  if (name.size() > longest) {
    // The end of a node's name tells most.
    name.remove_prefix(name.size() - longest);
    while (!name.empty() && (name[0] & 0xc0) == 0x80) name.remove_prefix(1);
    line = "...";
  }
  while (!name.empty()) {
    const std::size_t length = printable_length(name);
    if (name[0] == '"' || name[0] == '\\') line += '\\';
    line += length == 0 ? "?" : name[0] == '&' ? "&amp;" : name.substr(0, length);
    name.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return line;
}

}  // namespace

std::string to_dot(const std::vector<NodeInfo>& nodes) {
  constexpr std::size_t colour_count = 9;
  std::vector<std::string> backends;
  std::string dot = "digraph model {\n  node [shape=box, style=filled, colorscheme=pastel19];\n";
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const NodeInfo& node = nodes[index];
    const std::size_t colour = std::find(backends.begin(), backends.end(), node.backend) - backends.begin();
    if (colour == backends.size()) backends.push_back(node.backend);
    const std::string id = std::to_string(index);
    dot += "  " + id + " [label=\"" + label_line(node.op) + "\\n" + label_line(node.name) + "\\n" +
           label_line(node.backend) + "\", fillcolor=" + std::to_string(colour % colour_count + 1) + "];\n";
    for (const std::size_t source : node.after) dot += "  " + std::to_string(source) + " -> " + id + ";\n";
  }
  return dot + "}\n";
}

}  // namespace inlay::detail

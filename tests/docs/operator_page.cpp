// Prints docs/operators.md, from the importers' tables and from what each back end says it supports.

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>

#include <inlay/detail/backend/reference.hpp>

#include "src/backends/builtin_backends.hpp"
#include "src/formats/onnx/operators.hpp"
#include "src/formats/onnx/versions.hpp"
#include "src/formats/tflite/operators.hpp"
#include "tests/docs/sample_nodes.hpp"

namespace inlay::test {
namespace {

using detail::text;
using Words = std::vector<std::string>;

constexpr const char* introduction = R"(# Operators

`./dev docs` generates this page from the importers and the back ends.

Both importers lower to one small set of core operators, and back ends run those. `inlay inspect MODEL` shows
which core operators a model becomes and where each runs.

## Core operators

Each row gives the element types of the main input for which a back end takes one small, ordinary node. An
unusual attribute may still send a node to the next back end.

| Short name | Element types |
|---|---|
| f32, f16, bf16, f64 | "floats" is all four. Arithmetic on f16 and bf16 is rewritten to f32 before back ends are chosen. |
| i8 to i64, u8 to u64, bool | Plain integers and booleans; "integers" is the eight integer types. |
| qi8, qu8, qi16 | Quantised integers; "quantised" is all three. |
| all | Everything in the `reference` column. |

)";

constexpr const char* without_kernels = R"(
`Reshape`, `Squeeze`, `Unsqueeze`, `Reinterpret` and `Shape` need no kernel and take every type. The runtime
runs `If`, `Loop` and `Assert` itself, and places the nodes of subgraphs like any others. A `Custom` node runs
the [application's own kernel](backends.md#custom-operators), on `cpu` or `reference`.
)";

struct Form {
  std::string name;
  StoredAs stored;
};

std::vector<Form> all_forms() {
  constexpr const char* names[detail::data_type_count] = {"f32", "f16", "bf16", "f64", "i8",  "u8",  "i16",
                                                          "u16", "i32", "u32",  "i64", "u64", "bool"};
  std::vector<Form> forms;
  for (int type = 0; type < detail::data_type_count; ++type)
    forms.push_back({names[type], {static_cast<DataType>(type)}});
  const auto quantization = std::make_shared<Quantization>(Quantization{{0.5F}, {0}});
  for (const DataType type : {DataType::i8, DataType::u8, DataType::i16}) {
    forms.push_back({text("q", names[static_cast<int>(type)]), {type, quantization}});
  }
  return forms;
}

std::string joined(const Words& words, const char* separator = ", ") {
  std::string line;
  for (const std::string& word : words) line += (&word == words.data() ? "" : separator) + word;
  return line;
}

std::string row(const Words& cells) { return "| " + joined(cells, " | ") + " |\n"; }

std::string header(const Words& cells) {
  return row(cells) + "|" + joined(Words(cells.size(), "---"), "|") + "|\n";
}

std::string in_short(const Words& types) {
  constexpr std::pair<std::string_view, std::string_view> groups[] = {
      {"f32, f16, bf16, f64", "floats"},
      {"i8, u8, i16, u16, i32, u32, i64, u64", "integers"},
      {"qi8, qu8, qi16", "quantised"}};
  std::string line = joined(types);
  for (const auto& [members, name] : groups) {
    if (const auto at = line.find(members); at != std::string::npos) line.replace(at, members.size(), name);
  }
  return line.empty() ? "none" : line;
}

/// Some of the types in `all`, in the shorter of two ways.
std::string share_of(const Words& all, const Words& some) {
  Words rest = all;
  std::erase_if(rest,
                [&](const std::string& type) { return std::count(some.begin(), some.end(), type) != 0; });
  if (rest.empty()) return "all";
  return rest.size() < some.size() ? "all but " + in_short(rest) : in_short(some);
}

/// The reference back end comes first.
using Targets = std::vector<std::unique_ptr<Target>>;

Result<Words> supported_types(const SampleNode& sample, const Targets& targets) {
  std::vector<Words> types(targets.size());
  for (const Form& form : all_forms()) {
    const auto graph = sample.graph(form.stored);
    if (!graph) continue;
    const Node& node = graph->nodes.back();
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (node.op.kind() == OpKind::dynamic ? targets[i]->dynamic_kernel(*graph, node) != nullptr
                                            : targets[i]->supports(*graph, node).ok())
        types[i].push_back(form.name);
    }
  }
  if (types[0].empty())
    return fail(ErrorCode::internal, "the sample of ", sample.op.label(), " fits no type");
  Words cells;
  for (const Words& list : types) cells.push_back(cells.empty() ? in_short(list) : share_of(types[0], list));
  return cells;
}

Result<std::string> core_table() {
  Options options;
  options.set("opencl.device", "any");
  const std::array backends{detail::make_reference_backend(), detail::make_cpu_backend(),
                            detail::make_opencl_backend()};
  Words titles{"Operator", "Variants"};
  Targets targets;
  for (const auto& backend : backends) {
    Settings settings(options, backend->id());
    INLAY_ASSIGN(targets.emplace_back(), backend->open(settings));
    titles.push_back("`" + backend->id() + "`");
  }
  // Variants that get the same answers share a row.
  std::map<std::pair<std::string, Words>, Words> rows;
  for (const SampleNode& sample : sample_nodes()) {
    INLAY_ASSIGN(const Words cells, supported_types(sample, targets));
    const std::string name(sample.op.traits().name);
    const std::string variant = sample.variant.empty() ? std::string(sample.op.label()) : sample.variant;
    Words& variants = rows[{name, cells}];
    if (std::find(variants.begin(), variants.end(), variant) == variants.end()) variants.push_back(variant);
  }
  std::string table = header(titles);
  for (const auto& [key, variants] : rows) {
    const auto& [name, cells] = key;
    table += row({"`" + name + "`", variants == Words{name} ? "" : joined(variants), joined(cells, " | ")});
  }
  return table;
}

/// A list of names as a paragraph.
std::string paragraph(const Words& names) {
  constexpr std::size_t width = 110;
  Words lines{""};
  for (const std::string& name : names) {
    const std::string item = name + (&name == &names.back() ? "." : ",");
    if (lines.back().size() + item.size() >= width) lines.emplace_back();
    lines.back() += (lines.back().empty() ? "" : " ") + item;
  }
  return joined(lines, "\n") + "\n";
}

std::string onnx_section() {
  std::map<std::string_view, Words> by_domain;
  for (const auto& op : detail::onnx::operators()) {
    by_domain[op.domain].push_back(text("`", op.name, "`", op.since > 1 ? text(" (", op.since, ")") : ""));
  }
  std::string section =
      text("\n## ONNX\n\nThe default domain is known up to opset ", detail::onnx::newest_opset(""),
           ". A number is the first opset in which the operator is imported.\n");
  for (const auto& [domain, names] : by_domain) {
    section += text("\n### ", domain.empty() ? "ai.onnx" : domain, ": ", names.size(), " operators\n\n",
                    paragraph(names));
  }
  return section;
}

std::string tflite_section() {
  Words names;
  std::string limits = header({"Operator", "Limit"});
  std::vector rules = detail::tflite::supported_operators();
  std::ranges::sort(rules, {}, &detail::tflite::OperatorRule::name);
  for (const auto& rule : rules) {
    names.push_back(text("`", rule.name, "`"));
    if (!rule.limits.empty()) limits += row({names.back(), std::string(rule.limits)});
  }
  return text("\n## TFLite\n\nThe ", names.size(),
              " operators are builtins, in capitals, and custom operators. ",
              "[tflite.md](tflite.md) describes their stored forms.\n\n", paragraph(names), "\n", limits);
}

}  // namespace
}  // namespace inlay::test

int main() {
  using namespace inlay::test;
  const inlay::Result<std::string> table = core_table();
  if (!table) {
    std::fprintf(stderr, "%s\n", to_string(table.error()).c_str());
    return 1;
  }
  const std::string page = introduction + *table + without_kernels + onnx_section() + tflite_section();
  return std::fputs(page.c_str(), stdout) < 0 ? 1 : 0;
}

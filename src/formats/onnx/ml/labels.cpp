#include "src/formats/onnx/ml/labels.hpp"

#include <algorithm>
#include <map>

#include <protozero/pbf_reader.hpp>

#include "src/formats/onnx/node_order.hpp"
#include "src/formats/onnx/session.hpp"

namespace inlay::detail::onnx {
namespace {

constexpr std::int64_t string_type = 8;

struct Labels {
  /// The entries of a JSON array, with a comma before each.
  std::string entries;
  bool is_map = false;
};

Labels labels_of(const Names& texts, const Integers& numbers, bool is_map) {
  Labels labels{.is_map = is_map};
  for (const std::int64_t number : numbers) labels.entries += text(',', number);
  for (const std::string_view label : texts) {
    labels.entries += ",\"";
    for (const char letter : label) {
      if (static_cast<unsigned char>(letter) >= ' ' && letter != '"' && letter != '\\') {
        labels.entries += letter;
      } else {
        labels.entries += text("\\u00", letter / 16, "0123456789abcdef"[letter % 16]);
      }
    }
    labels.entries += '"';
  }
  return labels;
}

AttributeProto indices(std::string_view name, const Names& texts) {
  return {.name = name, .type = AttributeType::integers, .integers = axis_range(0, std::ssize(texts))};
}

bool is_ml(const NodeProto& node, std::string_view op_type) {
  return node.domain == machine_learning && node.op_type == op_type;
}

bool picks_entries(const NodeProto& node) {
  return is_ml(node, "ArrayFeatureExtractor") || (node.domain.empty() && node.op_type == "Gather");
}

class LabelIndexer {
 public:
  explicit LabelIndexer(GraphProto& graph) : graph_(graph) {}

  /// Exporters also pick a label from a list of strings, which becomes a Constant of indices.
  void replace_lists() {
    std::set<std::string_view> picked;
    for (const NodeProto& node : graph_.nodes) {
      if (picks_entries(node) && !node.inputs.empty()) picked.insert(node.inputs[0]);
    }
    for (TensorProto& list : graph_.initializers) {
      if (list.type != string_type || list.dims.size() != 1 || !picked.contains(list.name)) continue;
      Names texts;
      for (protozero::pbf_reader reader(list.encoded.data(), list.encoded.size());
           reader.next(6, protozero::pbf_wire_type::length_delimited);) {
        const protozero::data_view label = reader.get_view();
        texts.emplace_back(label.data(), label.size());
      }
      require(std::ssize(texts) == list.dims[0], "'", list.name, "' has ", texts.size(), " strings, not ",
              list.dims[0]);
      define(list.name, labels_of(texts, {}, false));
      graph_.nodes.push_back({.op_type = "Constant", .outputs = {list.name}});
      graph_.nodes.back().attributes.push_back(indices("value_ints", texts));
      list.name = {};
    }
    // Older files list their constants among the inputs too.
    std::erase_if(graph_.inputs, [&](const ValueInfoProto& input) { return find(input.name) != nullptr; });
  }

  void replace_labels(NodeProto& node) {
    const bool is_map = is_ml(node, "ZipMap");
    if (node.domain != machine_learning || node.outputs.empty() ||
        !(is_map || node.op_type.ends_with("Classifier")))
      return;
    for (AttributeProto& attribute : node.attributes) {
      if (attribute.texts.empty() ? !is_map || attribute.integers.empty()
                                  : attribute.name != "classlabels_strings")
        continue;
      define(node.outputs[0], labels_of(attribute.texts, attribute.integers, is_map));
      if (is_map) return node.attributes.clear();
      attribute = indices(node.op_type.starts_with("Tree") ? "classlabels_int64s" : "classlabels_ints",
                          attribute.texts);
    }
  }

  /// Gives what the node would need, if it does more with labels than move them.
  const char* pass_on(NodeProto& node) {
    const char* need = nullptr;
    const Names read = names_read(node);
    for (const std::string_view name : read) {
      const Labels* labels = find(name);
      if (labels == nullptr) continue;
      const bool is_first =
          !node.inputs.empty() && name == node.inputs[0] && std::ranges::count(read, name) == 1;
      if (is_first && !node.outputs.empty() && moves(node, labels->is_map)) {
        places_[node.outputs[0]] = places_[name];
      } else {
        need = labels->is_map ? "a map" : "element type string";
      }
    }
    return need;
  }

  const Labels* find(std::string_view name) const {
    const auto found = places_.find(name);
    return found == places_.end() || name.empty() ? nullptr : &labels_[found->second];
  }
  bool has_labels() const { return !labels_.empty(); }

 private:
  void define(std::string_view name, Labels labels) {
    places_[name] = labels_.size();
    labels_.push_back(std::move(labels));
  }

  static bool moves(NodeProto& node, bool is_map) {
    const std::string_view op = node.domain.empty() ? node.op_type : "";
    if (is_map) return op == "Identity";
    const auto is_to_string = [](const AttributeProto& to) {
      return to.name == "to" && to.integer == string_type;
    };
    if (op == "Cast" && std::ranges::any_of(node.attributes, is_to_string)) {
      node.op_type = "Identity";
      node.attributes.clear();
      return true;
    }
    return picks_entries(node) || op == "Identity" || op == "Reshape" || op == "Squeeze" ||
           op == "Unsqueeze" || op == "Flatten";
  }

  GraphProto& graph_;
  std::vector<Labels> labels_;
  std::map<std::string_view, std::size_t> places_;
};

}  // namespace

std::vector<std::pair<std::string, std::string>> index_labels(GraphProto& graph, MissingFeatures& missing) {
  LabelIndexer indexer(graph);
  indexer.replace_lists();
  for (NodeProto& node : graph.nodes) indexer.replace_labels(node);
  if (!indexer.has_labels()) return {};
  for (const std::size_t index : node_order(graph)) {
    if (const char* need = indexer.pass_on(graph.nodes[index]))
      missing.add(text(graph.nodes[index].op_type, " with ", need), node_name(graph, index));
  }
  std::vector<std::pair<std::string, std::string>> metadata;
  std::uint64_t bytes = 0;
  for (ValueInfoProto& output : graph.outputs) {
    const Labels* labels = indexer.find(output.name);
    if (labels == nullptr || labels->entries.empty()) continue;
    if ((bytes += labels->entries.size()) > constant_allowance(0))
      over_limit("the outputs have too many labels");
    output = {output.name};
    metadata.emplace_back(text("labels ", output.name), text('[', labels->entries.substr(1), ']'));
  }
  return metadata;
}

}  // namespace inlay::detail::onnx

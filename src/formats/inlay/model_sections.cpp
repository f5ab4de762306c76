#include "src/formats/inlay/model_sections.hpp"

#include <algorithm>

#include <inlay/detail/support/suggestion.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/products.hpp>

#include "src/formats/inlay/graph_io.hpp"

namespace inlay::detail::store {
namespace {

/// ONNX's attention gives zeros for a query that sees no key, but early files were written without that.
void zero_masked_rows(Graph& graph) {
  const auto corrected = [](Graph subgraph) {
    zero_masked_rows(subgraph);
    return std::make_shared<const Graph>(std::move(subgraph));
  };
  for (Node& node : graph.nodes) {
    if (const auto* attention = node.op.as<op::Attention>()) {
      node.op = op::Attention{attention->scale, true, attention->zero_nan_rows};
    } else if (const auto* loop = node.op.as<op::Loop>()) {
      node.op = op::Loop{corrected(*loop->body), loop->carried, loop->joined};
    } else if (const auto* choice = node.op.as<op::If>()) {
      node.op = op::If{corrected(*choice->then_branch), corrected(*choice->else_branch)};
    }
  }
}

Result<Section> checked_section(std::span<const Section> sections, SectionKind kind,
                                std::string_view contents) {
  const Section* section = find_section(sections, kind);
  if (section == nullptr) return fail(ErrorCode::invalid_model, "the file is damaged: it has no ", contents);
  return section->read();
}

}  // namespace

About About::of(const std::string& name, const ImportedModel& imported) {
  About about{.name = name, .format = imported.format, .extra_files = imported.extra_files};
  for (const std::string& signature : imported.signatures)
    about.methods.push_back({signature, signature == imported.signature ? imported.metadata : TextPairs()});
  about.default_method = about.methods.size();
  about.methods.push_back({imported.signature, imported.metadata, {}, !imported.signatures.empty()});
  return about;
}

Result<std::size_t> About::find_method(std::string_view signature) const {
  if (signature.empty()) return default_method;
  for (std::size_t method = 0; method < methods.size(); ++method) {
    if (!methods[method].only_default && methods[method].signature == signature) return method;
  }
  const std::vector<std::string> names = describe(default_method).signatures;
  return fail(ErrorCode::invalid_option, "the model has no signature '", signature, "'; it has ",
              names.empty() ? "none" : quoted_list(names));
}

ImportedModel About::describe(std::size_t method) const {
  ImportedModel model{.format = format,
                      .signature = methods[method].signature,
                      .metadata = methods[method].metadata,
                      .extra_files = extra_files};
  if (methods.size() == 1 && model.signature.empty()) return model;
  for (const Method& other : methods) {
    if (!other.only_default) model.signatures.push_back(other.signature);
  }
  return model;
}

Result<Pieces> write_about(const About& about) {
  SectionWriter section;
  std::vector<Reference> methods;
  for (const About::Method& method : about.methods) {
    methods.push_back(section.table()
                          .set(schema::method::signature, method.signature)
                          .set(schema::method::metadata, section.add(method.metadata))
                          .set(schema::method::refusal, method.refusal)
                          .set(schema::method::only_default, method.only_default)
                          .finish());
  }
  const Reference root =
      section.table()
          .set(schema::about::name, about.name)
          .set(schema::about::format, about.format)
          .set(schema::about::methods, methods)
          .set(schema::about::default_method, static_cast<std::int64_t>(about.default_method))
          .set(schema::about::extra_files, section.add(about.extra_files))
          .set(schema::about::cache_name, about.cache_name)
          .finish();
  return section.finish({.kind = SectionKind::about}, root);
}

Result<About> read_about(std::span<const Section> sections) {
  INLAY_ASSIGN(const Section section, checked_section(sections, SectionKind::about, "description"));
  SectionReader reader(section);
  const FlatTable root = reader.root();
  About about{.name = std::string(root[schema::about::name]),
              .format = std::string(root[schema::about::format]),
              .default_method = static_cast<std::size_t>(root[schema::about::default_method]),
              .cache_name = std::string(root[schema::about::cache_name])};
  for (const FlatTable& method : root[schema::about::methods]) {
    about.methods.push_back({std::string(method[schema::method::signature]),
                             SectionReader::pairs(method[schema::method::metadata]),
                             std::string(method[schema::method::refusal]),
                             method[schema::method::only_default] != 0});
  }
  INLAY_ASSIGN(about.extra_files, reader.blobs(root[schema::about::extra_files]));
  INLAY_TRY(reader.status());
  if (about.default_method >= about.methods.size())
    return fail(ErrorCode::invalid_model, "the file is damaged: its default signature is missing");
  return about;
}

Result<Portable> write_portable(const ModelSource& source, const std::string& loaded) {
  INLAY_ASSIGN(const ImportedModel main, source.import());
  About about = About::of(source.name, main);
  SectionWriter section;
  std::vector<Reference> graphs;
  for (About::Method& method : about.methods) {
    const std::string signature = method.only_default ? "" : method.signature;
    const Result<ImportedModel> imported =
        main.signatures.empty() || signature == loaded ? main : source.import_signature(signature, {});
    if (imported) {
      method.signature = imported->signature;
      method.metadata = imported->metadata;
      INLAY_ASSIGN(graphs.emplace_back(), write_graph(section, imported->graph));
    } else if (imported.error().code == ErrorCode::out_of_memory) {
      return imported.status();
    } else {
      method.refusal = to_string(imported.error());
      graphs.push_back(section.table().finish());
    }
  }
  const Reference root = section.table().set(schema::portable::graphs, graphs).finish();
  INLAY_ASSIGN(Pieces pieces, section.finish({.kind = SectionKind::portable}, root));
  return Portable{std::move(about), std::move(pieces)};
}

Result<ImportedModel> import_sections(std::span<const Section> sections, std::string_view signature,
                                      const CustomOperators& operators) {
  INLAY_ASSIGN(const About about, read_about(sections));
  INLAY_ASSIGN(const std::size_t method, about.find_method(signature));
  if (const std::string& refusal = about.methods[method].refusal; !refusal.empty()) {
    return fail(ErrorCode::unsupported,
                "this signature could not be imported when the file was written: ", refusal);
  }
  INLAY_ASSIGN(const Section section, checked_section(sections, SectionKind::portable, "graph"));
  SectionReader reader(section);
  const std::vector<FlatTable> graphs = reader.root()[schema::portable::graphs];
  ImportedModel model = about.describe(method);
  INLAY_ASSIGN(model.graph,
               read_graph(reader, method < graphs.size() ? graphs[method] : FlatTable(), operators));
  const auto marks_onnx = [](const auto& entry) { return entry.first == "ir_version"; };
  if (std::any_of(model.metadata.begin(), model.metadata.end(), marks_onnx)) zero_masked_rows(model.graph);
  return model;
}

}  // namespace inlay::detail::store

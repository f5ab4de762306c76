#include "src/formats/tflite/file/file_model.hpp"

#include <algorithm>

#include <inlay/detail/tensor/limits.hpp>

#include "src/formats/tflite/file/builtins.hpp"

namespace inlay::detail::tflite {
namespace {

void check_index(std::int64_t index, std::size_t count, const char* what) {
  require(index >= 0 && index < static_cast<std::int64_t>(count), "the model refers to ", what, " ", index,
          " but has ", count);
}

class Reader {
 public:
  Reader(Bytes file, FlatTable root) : file_(file), root_(root) {}

  FileModel read(std::span<const Bytes> lent_buffers) {
    if (const auto version = root_[schema::model::version]; version != schema::model::known_version)
      unsupported("the file has TFLite schema version ", version, ", and only version 3 is known");
    FileModel model{.description = root_[schema::model::description], .size = file_.size()};
    for (const FlatTable& buffer : root_[schema::model::buffers]) {
      buffers_.push_back(stored_bytes(buffer[schema::buffer::data], buffer[schema::buffer::offset],
                                      buffer[schema::buffer::size]));
    }
    for (const Bytes buffer : lent_buffers) {
      buffers_.push_back(buffer);
      model.size += buffer.size();
    }
    for (const FlatTable& code : root_[schema::model::operator_codes]) codes_.push_back(read_code(code));
    for (const FlatTable& subgraph : root_[schema::model::subgraphs]) {
      read_subgraph(subgraph, model.subgraphs.emplace_back());
    }
    if (model.subgraphs.empty()) malformed("the model has no subgraph");
    for (const FlatTable& signature : root_[schema::model::signatures]) {
      read_signature(signature, model.subgraphs, model.signatures.emplace_back());
    }
    for (const FlatTable& entry : root_[schema::model::metadata]) {
      // Tools that rewrite a model leave stale entries behind, which do not change what it computes.
      if (const auto buffer = entry[schema::metadata::buffer]; buffer < buffers_.size())
        model.metadata.push_back({entry[schema::metadata::name], buffers_[buffer]});
    }
    return model;
  }

 private:
  /// Data lies in the flatbuffer, or behind it. An offset of 1 is the converter's placeholder.
  Bytes stored_bytes(Bytes inside, std::uint64_t offset, std::uint64_t size) const {
    if (offset <= 1) return inside;
    if (offset > file_.size() || size > file_.size() - offset) {
      malformed("the file is cut short: it has ", file_.size(), " bytes, but refers to ", size, " at offset ",
                offset);
    }
    return file_.subspan(offset, size);
  }

  static FileOperator read_code(const FlatTable& table) {
    namespace field = schema::operator_code;
    FileOperator op{.code = std::max<int>(table[field::short_code], table[field::code]),
                    .version = table[field::version]};
    if (op.code == custom_code) {
      op.name = table[field::custom_name];
    } else if (const Builtin* builtin = find_builtin(op.code)) {
      op.name = builtin->name;
    }
    return op;
  }

  void read_tensor(const FlatTable& table, FileTensor& tensor) const {
    namespace field = schema::tensor;
    tensor = {.name = table[field::name],
              .type = table[field::type],
              .shape = table[field::shape],
              .shape_signature = table[field::shape_signature],
              .has_rank = table[field::has_rank],
              .is_variable = table[field::is_variable],
              .in_another_file = table[field::external_buffer] != 0,
              .quantization = table[field::quantization],
              .sparsity = table[field::sparsity]};
    tensor.has_rank = tensor.has_rank || !tensor.shape.empty();
    // Buffer 0 stands for no data, and need not exist.
    if (const auto buffer = table[field::buffer]; buffer != 0) {
      check_index(buffer, buffers_.size(), "buffer");
      tensor.data = buffers_[buffer];
    }
  }

  void read_operator(const FlatTable& table, std::size_t tensors, FileOperator& op) const {
    namespace field = schema::operation;
    const auto code = table[field::code_index];
    check_index(code, codes_.size(), "operator code");
    op = codes_[code];
    op.inputs = table[field::inputs];
    op.outputs = table[field::outputs];
    for (const std::int32_t tensor : op.inputs) {
      if (tensor != no_tensor) check_index(tensor, tensors, "tensor");
    }
    for (const std::int32_t tensor : op.outputs) check_index(tensor, tensors, "tensor");
    // As in LiteRT, a table that belongs to another operator counts as none.
    const bool later = op.code >= first_code_with_later_options;
    const auto type = table[later ? field::later_options_type : field::options_type];
    if (const Builtin* builtin = find_builtin(op.code); builtin && type != 0 && type == builtin->options_type)
      op.options = table[later ? field::later_options : field::options];
    op.custom_options = stored_bytes(table[field::custom_options], table[field::custom_options_offset],
                                     table[field::custom_options_size]);
  }

  void read_subgraph(const FlatTable& table, FileSubgraph& subgraph) {
    const std::vector<FlatTable> operators = table[schema::subgraph::operators];
    if ((nodes_ += std::ssize(operators)) > max_nodes)
      over_limit("the model has more than ", max_nodes, " nodes");
    for (const FlatTable& tensor : table[schema::subgraph::tensors]) {
      read_tensor(tensor, subgraph.tensors.emplace_back());
    }
    const std::size_t tensors = subgraph.tensors.size();
    subgraph.inputs = table[schema::subgraph::inputs];
    subgraph.outputs = table[schema::subgraph::outputs];
    for (const std::int32_t tensor : subgraph.inputs) check_index(tensor, tensors, "tensor");
    for (const std::int32_t tensor : subgraph.outputs) check_index(tensor, tensors, "tensor");
    for (const FlatTable& op : operators) {
      read_operator(op, tensors, subgraph.operators.emplace_back());
    }
  }

  static void read_ports(const std::vector<FlatTable>& tables, const FileSubgraph& subgraph,
                         std::vector<FilePort>& ports) {
    for (const FlatTable& table : tables) {
      const auto tensor = table[schema::signature_port::tensor];
      check_index(tensor, subgraph.tensors.size(), "tensor");
      ports.push_back({std::string(table[schema::signature_port::name]), static_cast<std::int32_t>(tensor)});
    }
  }

  static void read_signature(const FlatTable& table, const std::vector<FileSubgraph>& subgraphs,
                             FileSignature& signature) {
    const auto index = table[schema::signature::subgraph];
    check_index(index, subgraphs.size(), "subgraph");
    signature = {.name = table[schema::signature::key], .subgraph = static_cast<int>(index)};
    read_ports(table[schema::signature::inputs], subgraphs[index], signature.inputs);
    read_ports(table[schema::signature::outputs], subgraphs[index], signature.outputs);
  }

  Bytes file_;
  FlatTable root_;
  std::vector<Bytes> buffers_;
  std::vector<FileOperator> codes_;
  std::int64_t nodes_ = 0;
};

}  // namespace

FileModel read_file_model(Bytes file, const FlatTable& root, std::span<const Bytes> lent_buffers) {
  return Reader(file, root).read(lent_buffers);
}

std::string title_of(const FileOperator& op) {
  // Every node repeats this name, so the file must not choose its length.
  constexpr std::size_t longest_name = 200;
  if (op.code == custom_code) return text("custom operator ", op.name.substr(0, longest_name));
  return op.name.empty() ? text("builtin operator ", op.code) : std::string(op.name);
}

}  // namespace inlay::detail::tflite

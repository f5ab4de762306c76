#include <algorithm>
#include <cstdio>

#include <inlay/detail/generate/decoder_ports.hpp>

#include "src/cli/commands.hpp"
#include "src/cli/job.hpp"
#include "src/cli/reports.hpp"
#include "src/cli/table.hpp"
#include "src/dump/dot.hpp"
#include "src/platform/saving.hpp"

namespace inlay::cli {
namespace {

std::string describe_quantization(const std::optional<Quantization>& quantization) {
  if (!quantization) return "";
  if (!quantization->per_tensor()) return "along axis " + std::to_string(quantization->axis);
  return "scale " + format_number(quantization->scales[0]) + ", zero point " +
         std::to_string(quantization->zero_points[0]);
}

void print_overview(const ModelInfo& info) {
  Table table({"", ""});
  table.add({"Model", info.name});
  table.add({"Format", info.format});
  for (const std::string& signature : info.signatures) {
    table.add({"Signature", signature == info.signature ? signature + " (loaded)" : signature});
  }
  for (const auto& [key, value] : info.metadata) table.add({shortened(key, 32), shortened(value, 72)});
  for (const auto& [name, file] : info.extra_files)
    table.add({"Extra file", shortened(name) + ", " + format_bytes(file.bytes.size())});
  if (info.cache != CacheUse::off) table.add({"Cache", name_of(info.cache)});
  if (info.precompiled) table.add({"Prepared", "ahead of time, in the file"});
  if (!info.cache_reason.empty()) table.add({"Prepared anew", info.cache_reason});
  if (const Result<detail::DecoderPorts> decoder = detail::find_decoder_ports(info.inputs, info.outputs)) {
    table.add({"Decoder", detail::text(std::ranges::count(decoder->roles, detail::InputRole::past),
                                       " inputs hold its past, which `inlay generate` carries itself")});
  }
  table.add({"Weights", format_bytes(info.memory.weight_bytes)});
  if (info.memory.arena_bytes > 0) {
    table.add({"Per runner", format_bytes(info.memory.arena_bytes) + " of arena (" +
                                 format_bytes(info.memory.peak_live_bytes) + " alive at once), " +
                                 format_bytes(info.memory.scratch_bytes) + " of scratch"});
  }
  table.add({"Runs on", describe_placement(info)});
  if (!info.backend_choice.empty()) table.add({"Chosen", info.backend_choice});
  table.print();
}

void print_ports(const char* title, const std::vector<PortInfo>& ports) {
  Table table({title, "Type", "Shape", "Quantisation"});
  for (const PortInfo& port : ports) {
    table.add({port.name, std::string(to_string(port.type)), describe_shape(port),
               describe_quantization(port.quantization)});
  }
  std::puts("");
  table.print();
}

void print_nodes(const std::vector<NodeInfo>& nodes) {
  Table table({numbers("Step"), "Node", "Operator", "Back end", "Why not an earlier one"});
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const NodeInfo& node = nodes[index];
    table.add({std::to_string(index), shortened(node.name), node.op, node.backend, node.reason});
  }
  std::puts("");
  table.print();
}

}  // namespace

Status inspect(const Arguments& arguments) {
  INLAY_ASSIGN(Options options, read_options(arguments));
  INLAY_ASSIGN(const Inputs inputs, read_inputs(arguments.inputs));
  plan_for(inputs, options);
  INLAY_ASSIGN(const Job job, load_job(arguments.model, options, inputs, MissingInputs::leave));
  const ModelInfo& info = job.model.info();

  if (!arguments.dot_file.empty())
    INLAY_TRY(detail::platform::write_file(arguments.dot_file, {detail::to_dot(info.nodes)}));
  if (arguments.json) {
    std::fputs(to_json(info).c_str(), stdout);
    return {};
  }
  print_overview(info);
  print_ports("Input", info.inputs);
  if (!info.defaults.empty()) print_ports("Input with a default", info.defaults);
  print_ports("Output", info.outputs);
  print_nodes(info.nodes);
  return {};
}

}  // namespace inlay::cli

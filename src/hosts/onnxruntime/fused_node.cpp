#include "src/hosts/onnxruntime/fused_node.hpp"

#include <algorithm>
#include <cstring>

namespace inlay::detail::hosts::ort {

FusedNode::FusedNode(const Api& api, const OrtGraph* graph, const OrtNode* node, Runtime runtime,
                     Options options)
    : OrtNodeComputeInfo{.ort_version_supported = api_version,
                         .CreateState = [](OrtNodeComputeInfo* /*self*/, OrtNodeComputeContext* /*context*/,
                                           void** state) -> OrtStatus* { return *state = nullptr, nullptr; },
                         .Compute =
                             [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) {
                               auto& fused = static_cast<FusedNode&>(*self);
                               return fused.api_.to_status(attempt([&] { fused.compute(context); }));
                             },
                         .ReleaseState = [](OrtNodeComputeInfo* /*self*/, void* /*state*/) {}},
      api_(api),
      runtime_(std::move(runtime)),
      options_(std::move(options)),
      subgraph_(api, graph, api.list(Graph_GetNumNodes, Graph_GetNodes, graph),
                api.values(Node_GetNumOutputs, Node_GetOutputs, node)),
      required_(subgraph_.required_inputs()) {
  const std::vector<ValueInfo> arguments = api.values(Node_GetNumInputs, Node_GetInputs, node);
  defaults_ = std::vector<Default>(subgraph_.inputs().size() - required_.size());
  auto next_default = defaults_.begin();
  for (const Subgraph::Input& entry : subgraph_.inputs()) {
    const auto argument = std::ranges::find(arguments, entry.value.name, &ValueInfo::name);
    if (argument == arguments.end())
      refuse(ErrorCode::internal, {"ONNX Runtime does not pass '", entry.value.name, "' to the fused node"});
    if (entry.is_default()) {
      const AnyView stored = api.view_of(api.get(ValueInfo_GetInitializerValue, entry.value.handle));
      next_default->place = arguments_.size();
      next_default->shape = stored.shape;
      next_default++->address = stored.data;
    }
    arguments_.push_back(argument - arguments.begin());
  }
  subgraph_.own_weights(options_.allocators.weights);
  partition_for(required_).load(subgraph_.declared_shapes(required_));
}

Partition& FusedNode::partition_for(const Places& fed) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = partitions_.find(fed); known != partitions_.end()) return known->second;
  const auto import = [this, fed](const Partition::Shapes& shapes) { return subgraph_.import(fed, shapes); };
  return partitions_.try_emplace(fed, runtime_, options_, import, fed.size()).first->second;
}

AnyView FusedNode::input(const OrtKernelContext* context, std::size_t place) const {
  const OrtValue* value = api_.get(KernelContext_GetInput, context, arguments_[place]);
  if (value == nullptr)
    refuse(ErrorCode::invalid_argument, {"input '", subgraph_.inputs()[place].value.name, "' was not given"});
  return api_.view_of(value);
}

bool FusedNode::is_replaced(Default& entry, const AnyView& given) const {
  if (given.shape != entry.shape) return true;
  // ONNX Runtime moves small initialisers, and a caller's tensor may then lie where one did.
  constexpr std::size_t most_moved_bytes = 256;
  const std::span<const std::byte> stored = subgraph_.default_of(subgraph_.inputs()[entry.place]).bytes;
  const bool is_in_place = given.data == entry.address && stored.size() > most_moved_bytes;
  if (stored.empty() || (is_in_place && entry.is_confirmed)) return false;
  if (std::memcmp(given.data, stored.data(), stored.size()) != 0) return true;
  if (is_in_place) entry.is_confirmed = true;
  return false;
}

void FusedNode::compute(OrtKernelContext* context) {
  Places with_replaced;
  for (Default& entry : defaults_) {
    if (is_replaced(entry, input(context, entry.place))) with_replaced.push_back(entry.place);
  }
  if (!with_replaced.empty()) with_replaced.insert(with_replaced.end(), required_.begin(), required_.end());
  const Places& fed = with_replaced.empty() ? required_ : with_replaced;
  partition_for(fed).run([&](std::size_t index) { return input(context, fed[index]); },
                         [&](std::size_t index, const Shape& shape) {
                           const auto rank = static_cast<std::size_t>(shape.rank());
                           OrtValue* value =
                               api_.get(KernelContext_GetOutput, context, index, shape.begin(), rank);
                           return api_.get(GetTensorMutableData, value);
                         });
}

}  // namespace inlay::detail::hosts::ort

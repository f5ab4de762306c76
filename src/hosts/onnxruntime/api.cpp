#include "src/hosts/onnxruntime/api.hpp"

#include <memory>

#include "src/formats/onnx/tensors.hpp"

namespace inlay::detail::hosts::ort {
namespace {

OrtErrorCode code_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::invalid_option: return ORT_INVALID_ARGUMENT;
    case ErrorCode::invalid_model: return ORT_INVALID_GRAPH;
    case ErrorCode::unsupported: return ORT_NOT_IMPLEMENTED;
    case ErrorCode::unavailable:
    case ErrorCode::device: return ORT_EP_FAIL;
    default: return ORT_FAIL;
  }
}

}  // namespace

bool ValueInfo::can_be_port() const {
  return !shape.too_long() && attempt([&] { onnx::ElementType::whole(element_type); }).ok();
}

void Api::raise(OrtStatus* status) const {
  const auto release = [&](OrtStatus* owned) { unchecked(ReleaseStatus, owned); };
  const std::unique_ptr<OrtStatus, decltype(release)> owner(status, release);
  refuse(ErrorCode::invalid_argument, {"ONNX Runtime says: ", unchecked(GetErrorMessage, status)});
}

OrtStatus* Api::to_status(const Status& status) const {
  if (status) return nullptr;
  std::string message;
  const Status written = attempt([&] { message = text("Inlay: ", status.error()); });
  return unchecked(CreateStatus, code_for(status.error().code),
                   written ? message.c_str() : "Inlay: out of memory");
}

ValueInfo Api::describe(const OrtValueInfo* value) const {
  if (value == nullptr) return {};
  ValueInfo info{value, get(GetValueInfoName, value)};
  const OrtTypeInfo* type = nullptr;
  // It fails for a value whose type is unknown.
  if (OrtStatus* status = unchecked(GetValueInfoTypeInfo, value, &type)) unchecked(ReleaseStatus, status);
  if (type == nullptr || get(GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) return info;
  const OrtTensorTypeAndShapeInfo* tensor = get(CastTypeInfoToTensorInfo, type);
  info.element_type = get(GetTensorElementType, tensor);
  if (!unchecked(TensorTypeAndShape_HasShape, tensor)) return info;
  info.shape = {};
  for (const std::int64_t size : list(GetDimensionsCount, GetDimensions, tensor))
    info.shape.push_back(is_number(size) ? size : unknown_dim);
  for (const char* name : list(GetDimensionsCount, GetSymbolicDimensions, tensor))
    info.dimension_names.emplace_back(name != nullptr ? name : "");
  return info;
}

std::vector<ValueInfo> Api::values_read(const OrtNode* node) const {
  std::vector<ValueInfo> read = values(Node_GetNumInputs, Node_GetInputs, node);
  for (ValueInfo& value : values(Node_GetNumImplicitInputs, Node_GetImplicitInputs, node))
    read.push_back(std::move(value));
  std::erase_if(read, [](const ValueInfo& value) { return value.name.empty(); });
  return read;
}

std::vector<ValueInfo> Api::values_written(const OrtNode* node) const {
  std::vector<ValueInfo> written = values(Node_GetNumOutputs, Node_GetOutputs, node);
  std::erase_if(written, [](const ValueInfo& value) { return value.name.empty(); });
  return written;
}

std::vector<std::pair<const char*, const OrtGraph*>> Api::subgraphs(const OrtNode* node) const {
  const std::size_t count = get(Node_GetNumSubgraphs, node);
  std::vector<const OrtGraph*> graphs(count);
  std::vector<const char*> names(count);
  if (count != 0) (*this)(Node_GetSubgraphs, node, graphs.data(), count, names.data());
  std::vector<std::pair<const char*, const OrtGraph*>> result;
  for (std::size_t i = 0; i < count; ++i) result.emplace_back(names[i], graphs[i]);
  return result;
}

std::string Api::name_of(const OrtNode* node) const {
  std::string name = get(Node_GetName, node);
  return name.empty() ? text(get(Node_GetOperatorType, node), '_', get(Node_GetId, node)) : name;
}

AnyView Api::view_of(const OrtValue* tensor) const {
  ONNXTensorElementDataType type{};
  const std::int64_t* dims = nullptr;
  const std::size_t rank = get(GetTensorElementTypeAndShapeDataReference, tensor, &type, &dims);
  return {onnx::ElementType::whole(type), Shape(std::span(dims, rank)), get(GetTensorData, tensor)};
}

}  // namespace inlay::detail::hosts::ort

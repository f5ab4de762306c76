#pragma once

#include <cstddef>
#include <cstdint>

// The part of ONNX Runtime's C interface that Inlay uses, under its own names. A test compares every
// declaration here with its headers.

namespace inlay::detail::hosts::ort {

/// That of ONNX Runtime 1.24. Later releases only append.
inline constexpr std::uint32_t api_version = 24;

struct OrtAllocator;
struct OrtDataTransferImpl;
struct OrtEpDevice;
struct OrtEpGraphSupportInfo;
struct OrtGraph;
struct OrtHardwareDevice;
struct OrtKernelContext;
struct OrtKeyValuePairs;
struct OrtLogger;
struct OrtMemoryInfo;
struct OrtNode;
struct OrtNodeComputeContext;
struct OrtOpAttr;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtTypeInfo;
struct OrtValue;
struct OrtValueInfo;

enum OrtErrorCode : int {
  ORT_FAIL = 1,
  ORT_INVALID_ARGUMENT = 2,
  ORT_NOT_IMPLEMENTED = 9,
  ORT_INVALID_GRAPH = 10,
  ORT_EP_FAIL = 11,
};
enum OrtLoggingLevel : int {
  ORT_LOGGING_LEVEL_VERBOSE = 0,
  ORT_LOGGING_LEVEL_INFO = 1,
  ORT_LOGGING_LEVEL_WARNING = 2,
};
enum OrtOpAttrType : int {
  ORT_OP_ATTR_INT = 1,
  ORT_OP_ATTR_INTS = 2,
  ORT_OP_ATTR_FLOAT = 3,
  ORT_OP_ATTR_FLOATS = 4,
  ORT_OP_ATTR_STRING = 5,
  ORT_OP_ATTR_STRINGS = 6,
  ORT_OP_ATTR_GRAPH = 7,
  ORT_OP_ATTR_TENSOR = 8,
};
enum OrtHardwareDeviceType : int { OrtHardwareDeviceType_CPU = 0 };
enum ONNXType : int { ONNX_TYPE_TENSOR = 1 };
/// Numbered as in ONNX's files.
enum ONNXTensorElementDataType : int { ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING = 8 };

/// OrtApi and OrtEpApi are tables of functions.
struct OrtApi;
struct OrtEpApi;

struct OrtApiBase {
  const OrtApi* (*GetApi)(std::uint32_t version);
  const char* (*GetVersionString)();
};

struct OrtNodeFusionOptions {
  std::uint32_t ort_version_supported;
  bool drop_constant_initializers;
};

struct OrtNodeComputeInfo {
  std::uint32_t ort_version_supported;
  OrtStatus* (*CreateState)(OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state);
  OrtStatus* (*Compute)(OrtNodeComputeInfo*, void* state, OrtKernelContext*);
  void (*ReleaseState)(OrtNodeComputeInfo*, void* state);
};

struct OrtEp {
  std::uint32_t ort_version_supported;
  const char* (*GetName)(const OrtEp*);
  OrtStatus* (*GetCapability)(OrtEp*, const OrtGraph*, OrtEpGraphSupportInfo*);
  OrtStatus* (*Compile)(OrtEp*, const OrtGraph**, const OrtNode** fused, std::size_t, OrtNodeComputeInfo**,
                        OrtNode** contexts);
  void (*ReleaseNodeComputeInfos)(OrtEp*, OrtNodeComputeInfo**, std::size_t);
  void* optional_functions[10];
};

struct OrtEpFactory {
  std::uint32_t ort_version_supported;
  const char* (*GetName)(const OrtEpFactory*);
  const char* (*GetVendor)(const OrtEpFactory*);
  OrtStatus* (*GetSupportedDevices)(OrtEpFactory*, const OrtHardwareDevice* const*, std::size_t,
                                    OrtEpDevice**, std::size_t most, std::size_t* count);
  OrtStatus* (*CreateEp)(OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                         std::size_t, const OrtSessionOptions*, const OrtLogger*, OrtEp**);
  void (*ReleaseEp)(OrtEpFactory*, OrtEp*);
  std::uint32_t (*GetVendorId)(const OrtEpFactory*);
  const char* (*GetVersion)(const OrtEpFactory*);
  void* ValidateCompiledModelCompatibilityInfo;
  OrtStatus* (*CreateAllocator)(OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*, OrtAllocator**);
  void (*ReleaseAllocator)(OrtEpFactory*, OrtAllocator*);
  OrtStatus* (*CreateDataTransfer)(OrtEpFactory*, OrtDataTransferImpl**);
  bool (*IsStreamAware)(const OrtEpFactory*);
  void* optional_functions[5];
};

/// A function's place in a table.
template <class Table, int index, class Signature>
struct Slot {};

/// One of OrtApi's that gives a status.
template <int index, class... Parameters>
using Call = Slot<OrtApi, index, OrtStatus*(Parameters...)>;

inline constexpr Slot<OrtApi, 0, OrtStatus*(OrtErrorCode, const char*)> CreateStatus;
inline constexpr Slot<OrtApi, 2, const char*(const OrtStatus*)> GetErrorMessage;
inline constexpr Call<51, OrtValue*, void**> GetTensorMutableData;
inline constexpr Call<55, const OrtTypeInfo*, const OrtTensorTypeAndShapeInfo**> CastTypeInfoToTensorInfo;
inline constexpr Call<56, const OrtTypeInfo*, ONNXType*> GetOnnxTypeFromTypeInfo;
inline constexpr Call<60, const OrtTensorTypeAndShapeInfo*, ONNXTensorElementDataType*> GetTensorElementType;
inline constexpr Call<61, const OrtTensorTypeAndShapeInfo*, std::size_t*> GetDimensionsCount;
inline constexpr Call<62, const OrtTensorTypeAndShapeInfo*, std::int64_t*, std::size_t> GetDimensions;
inline constexpr Call<63, const OrtTensorTypeAndShapeInfo*, const char**, std::size_t> GetSymbolicDimensions;
inline constexpr Call<90, const OrtKernelContext*, std::size_t, const OrtValue**> KernelContext_GetInput;
inline constexpr Call<91, OrtKernelContext*, std::size_t, const std::int64_t*, std::size_t, OrtValue**>
    KernelContext_GetOutput;
inline constexpr Slot<OrtApi, 93, void(OrtStatus*)> ReleaseStatus;
inline constexpr Slot<OrtApi, 96, void(OrtValue*)> ReleaseValue;
inline constexpr Call<247, const OrtLogger*, OrtLoggingLevel, const char*, const void*, int, const char*>
    Logger_LogMessage;
inline constexpr Call<272, const OrtOpAttr*, OrtOpAttrType, void*, std::size_t, std::size_t*> ReadOpAttr;
inline constexpr Call<289, const OrtValueInfo*, const char**> GetValueInfoName;
inline constexpr Call<290, const OrtValueInfo*, const OrtTypeInfo**> GetValueInfoTypeInfo;
inline constexpr Slot<OrtApi, 298,
                      void(const OrtKeyValuePairs*, const char* const**, const char* const**, std::size_t*)>
    GetKeyValuePairs;
inline constexpr Slot<OrtApi, 300, void(OrtKeyValuePairs*)> ReleaseKeyValuePairs;
inline constexpr Slot<OrtApi, 307, OrtHardwareDeviceType(const OrtHardwareDevice*)> HardwareDevice_Type;
inline constexpr Slot<OrtApi, 317, const OrtEpApi*()> GetEpApi;
inline constexpr Call<318, const OrtValue*, std::size_t*> GetTensorSizeInBytes;
inline constexpr Call<326, const OrtValueInfo*, const OrtValue**> ValueInfo_GetInitializerValue;
inline constexpr Call<329, const OrtValueInfo*, bool*> ValueInfo_IsOptionalGraphInput;
inline constexpr Call<331, const OrtValueInfo*, bool*> ValueInfo_IsConstantInitializer;
inline constexpr Call<336, const OrtGraph*, std::size_t*> Graph_GetNumOperatorSets;
inline constexpr Call<337, const OrtGraph*, const char**, std::int64_t*, std::size_t> Graph_GetOperatorSets;
inline constexpr Call<338, const OrtGraph*, std::size_t*> Graph_GetNumInputs;
inline constexpr Call<339, const OrtGraph*, const OrtValueInfo**, std::size_t> Graph_GetInputs;
inline constexpr Call<340, const OrtGraph*, std::size_t*> Graph_GetNumOutputs;
inline constexpr Call<341, const OrtGraph*, const OrtValueInfo**, std::size_t> Graph_GetOutputs;
inline constexpr Call<342, const OrtGraph*, std::size_t*> Graph_GetNumInitializers;
inline constexpr Call<343, const OrtGraph*, const OrtValueInfo**, std::size_t> Graph_GetInitializers;
inline constexpr Call<344, const OrtGraph*, std::size_t*> Graph_GetNumNodes;
inline constexpr Call<345, const OrtGraph*, const OrtNode**, std::size_t> Graph_GetNodes;
inline constexpr Call<346, const OrtGraph*, const OrtNode**> Graph_GetParentNode;
inline constexpr Call<348, const OrtNode*, std::size_t*> Node_GetId;
inline constexpr Call<349, const OrtNode*, const char**> Node_GetName;
inline constexpr Call<350, const OrtNode*, const char**> Node_GetOperatorType;
inline constexpr Call<351, const OrtNode*, const char**> Node_GetDomain;
inline constexpr Call<353, const OrtNode*, std::size_t*> Node_GetNumInputs;
inline constexpr Call<354, const OrtNode*, const OrtValueInfo**, std::size_t> Node_GetInputs;
inline constexpr Call<355, const OrtNode*, std::size_t*> Node_GetNumOutputs;
inline constexpr Call<356, const OrtNode*, const OrtValueInfo**, std::size_t> Node_GetOutputs;
inline constexpr Call<357, const OrtNode*, std::size_t*> Node_GetNumImplicitInputs;
inline constexpr Call<358, const OrtNode*, const OrtValueInfo**, std::size_t> Node_GetImplicitInputs;
inline constexpr Call<359, const OrtNode*, std::size_t*> Node_GetNumAttributes;
inline constexpr Call<360, const OrtNode*, const OrtOpAttr**, std::size_t> Node_GetAttributes;
inline constexpr Call<362, const OrtOpAttr*, OrtValue**> OpAttr_GetTensorAttributeAsOrtValue;
inline constexpr Call<363, const OrtOpAttr*, OrtOpAttrType*> OpAttr_GetType;
inline constexpr Call<364, const OrtOpAttr*, const char**> OpAttr_GetName;
inline constexpr Call<365, const OrtNode*, std::size_t*> Node_GetNumSubgraphs;
inline constexpr Call<366, const OrtNode*, const OrtGraph**, std::size_t, const char**> Node_GetSubgraphs;
inline constexpr Call<368, const OrtNode*, const char**> Node_GetEpName;
inline constexpr Call<378, const OrtValue*, const void**> GetTensorData;
inline constexpr Call<379, const OrtSessionOptions*, OrtKeyValuePairs**> GetSessionOptionsConfigEntries;
inline constexpr Slot<OrtApi, 390, bool(const OrtTensorTypeAndShapeInfo*)> TensorTypeAndShape_HasShape;
inline constexpr Call<414, const OrtValue*, ONNXTensorElementDataType*, const std::int64_t**, std::size_t*>
    GetTensorElementTypeAndShapeDataReference;
inline constexpr Slot<OrtEpApi, 0,
                      OrtStatus*(OrtEpFactory*, const OrtHardwareDevice*, const OrtKeyValuePairs*,
                                 const OrtKeyValuePairs*, OrtEpDevice**)>
    CreateEpDevice;
inline constexpr Slot<OrtEpApi, 2,
                      OrtStatus*(OrtEpGraphSupportInfo*, const OrtNode* const*, std::size_t,
                                 const OrtNodeFusionOptions*)>
    EpGraphSupportInfo_AddNodesToFuse;

}  // namespace inlay::detail::hosts::ort

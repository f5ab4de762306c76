#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The structures of LiteRT's C interface for delegates, as far as Inlay uses them. LiteRT only ever appends
// to them. Their names are its own without the prefix TfLite.

namespace inlay::detail::hosts::litert {

enum class Outcome : int { ok, error };

/// A count, which its elements follow in memory.
template <class T>
struct Array {
  int size;

  std::span<T> items() { return {reinterpret_cast<T*>(this + 1), static_cast<std::size_t>(size)}; }
};
using IntArray = Array<int>;

template <class T>
std::span<const T> items_of(Array<T>* array) {
  return array != nullptr ? array->items() : std::span<T>();
}

enum class Allocation : int { none, read_only, arena, persistent_arena, dynamic, persistent_read_only };
enum class QuantizationType : int { none, affine, blockwise, multi_axis, blockwise_v2 };

struct AffineQuantization {
  Array<float>* scales;
  IntArray* zero_points;
  std::int32_t axis;
};

struct BlockwiseQuantization {
  std::int32_t scales_tensor;
  std::int32_t zero_points_tensor;
  std::int32_t block_size;
  std::int32_t axis;
  /// Only in `blockwise_v2`.
  IntArray* block_shape;
};

struct DimensionMetadata {
  int compressed;
  int dense_size;
  IntArray* segments;
  IntArray* indices;
};

struct Sparsity {
  IntArray* traversal_order;
  IntArray* block_map;
  DimensionMetadata* levels;
  int level_count;
};

struct Delegate;
struct Context;

struct Tensor {
  int type;
  void* data;
  IntArray* dims;
  float scale;
  std::int32_t zero_point;
  Allocation allocation_type;
  std::size_t bytes;
  const void* allocation;
  const char* name;
  Delegate* delegate;
  int buffer_handle;
  bool data_is_stale;
  bool is_variable;
  struct {
    QuantizationType type;
    const void* params;
  } quantization;
  const Sparsity* sparsity;
  IntArray* dims_signature;
};

/// Only its first members.
struct Node {
  IntArray* inputs;
  IntArray* outputs;
  IntArray* intermediates;
  IntArray* temporaries;
  void* user_data;
  const void* builtin_data;
  const std::byte* custom_initial_data;
  int custom_initial_data_size;
};

struct Registration {
  void* (*init)(Context* context, const char* buffer, std::size_t length);
  void (*free)(Context* context, void* user_data);
  Outcome (*prepare)(Context* context, Node* node);
  Outcome (*invoke)(Context* context, Node* node);
  void* profiling_string;
  std::int32_t builtin_code;
  const char* custom_name;
  int version;
  void* registration_external;
  void* async_kernel;
  std::uint64_t inplace_operator;
};

struct DelegateParams {
  Delegate* delegate;
  IntArray* nodes;
  IntArray* inputs;
  IntArray* outputs;
};

struct Context {
  std::size_t tensors_size;
  Outcome (*GetExecutionPlan)(Context* context, IntArray** plan);
  Tensor* tensors;
  void* impl;
  /// Takes over `dims`, and will free it.
  Outcome (*ResizeTensor)(Context* context, Tensor* tensor, IntArray* dims);
  void (*ReportError)(Context* context, const char* format, ...);
  void* AddTensors;
  Outcome (*GetNodeAndRegistration)(Context* context, int index, Node** node, Registration** registration);
  Outcome (*ReplaceNodeSubsetsWithDelegateKernels)(Context* context, Registration registration,
                                                   const IntArray* nodes, Delegate* delegate);
  int recommended_num_threads;
  void* GetExternalContext;
  void* SetExternalContext;
  bool allow_fp32_relax_to_fp16;
  void* profiler;
  void* AllocatePersistentBuffer;
  void* AllocateBufferForEval;
  void* RequestScratchBufferInArena;
  void* GetScratchBuffer;
  void* ResizeTensorExplicit;
  Outcome (*PreviewDelegatePartitioning)(Context* context, const IntArray* nodes, DelegateParams** partitions,
                                         int* count);
#ifdef _WIN32
  void* unused_functions[5];
  IntArray* (*IntArrayCreate)(int size);
#endif
};

inline constexpr std::int64_t allow_dynamic_tensors = 1;

struct Delegate {
  void* data;
  Outcome (*Prepare)(Context* context, Delegate* delegate);
  void* CopyFromBufferHandle;
  void* CopyToBufferHandle;
  void* FreeBufferHandle;
  std::int64_t flags;
  void* opaque_delegate_builder;
};

}  // namespace inlay::detail::hosts::litert

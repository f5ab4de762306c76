#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <inlay/detail/memory/shared_bytes.hpp>
#include <inlay/detail/tensor/quantization.hpp>
#include <inlay/detail/tensor/shape.hpp>

namespace inlay {

/// One input or output of a model.
struct PortInfo {
  std::string name;
  DataType type = DataType::f32;
  /// With `unknown_dim` for each size that depends on the run.
  Shape shape;
  /// Per axis, the model's name for the dimension, or an empty string.
  std::vector<std::string> dimension_names;
  std::optional<Quantization> quantization;
};

/// What the option `state` declares: positions among a model's inputs and outputs.
struct StateInfo {
  std::size_t input = 0;
  std::size_t output = 0;
  Shape initial_shape;
  /// Of unknown rank if the state may not grow.
  Shape max_shape;
};

/// One step that computes, and where it runs.
struct NodeInfo {
  std::string name;
  /// The main operator's ONNX name, then what was fused into it, joined by "+".
  std::string op;
  std::string backend;
  /// Why the back ends before it in the order of preference did not take it; empty if it is on the first.
  std::string reason;
  /// The positions, in the same list, of the steps whose results it reads.
  std::vector<std::size_t> after;
};

struct MemoryNeeds {
  /// Packed weights and resident constants, shared by all runners.
  std::uint64_t weight_bytes = 0;
  /// Per runner, for the shapes planned at load; 0 if there were none.
  std::uint64_t arena_bytes = 0;
  std::uint64_t scratch_bytes = 0;
  /// The most that is alive at once, which no arena can go below.
  std::uint64_t peak_live_bytes = 0;
};

enum class CacheUse : std::uint8_t { off, miss, hit };

/// Keys and values.
using Metadata = std::vector<std::pair<std::string, std::string>>;

/// Named files that travel with a model, such as its labels.
using ExtraFiles = std::vector<std::pair<std::string, SharedBytes>>;

struct ModelInfo {
  std::uint64_t id = 0;  ///< Unique within its runtime.
  std::string name;
  std::string format;
  std::string signature;
  std::vector<std::string> signatures;
  Metadata metadata;
  /// ONNX metadata entries, and the files zipped onto a TFLite model.
  ExtraFiles extra_files;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
  std::vector<StateInfo> state;
  std::vector<NodeInfo> nodes;
  /// With `"backends": "auto"`: which back end was put first, and why.
  std::string backend_choice;
  MemoryNeeds memory;
  CacheUse cache = CacheUse::off;
  /// Whether a prepared section of the model's `.inlay` file was used.
  bool precompiled = false;
  /// Why the cache or a prepared section could not be used, or the cache not written; otherwise empty.
  std::string cache_reason;
  /// The inputs that have a value in the model, and so are not among `inputs`. A run may give them by name.
  std::vector<PortInfo> defaults;
};

}  // namespace inlay

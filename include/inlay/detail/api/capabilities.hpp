#pragma once

#include <optional>
#include <string>
#include <vector>

#include <inlay/detail/memory/allocator.hpp>
#include <inlay/detail/tensor/data_type.hpp>

namespace inlay {

/// What a back end can do on the device that its options choose.
struct Capabilities {
  /// The application's memory that it uses without a copy. The runtime adds what it can give any back end
  /// that works on host memory.
  std::vector<MemorySource> imports;
  /// The element types that it takes for some operator. If a target lists none, the runtime finds them by
  /// offering it a few common nodes of each type.
  std::vector<DataType> types;
  /// Whether it may be given nodes inside an If or a Loop, which the runtime steers from the host.
  bool control_flow = true;
};

/// What work in one element type costs, where 1 is the same work in float32 on the CPU. Empty is unknown.
struct TypeCost {
  DataType type = DataType::f32;
  std::optional<double> time;
  std::optional<double> power;
};

struct BackendInfo {
  std::string id;
  /// Whether a model with the runtime's options could use it, or else why not.
  bool available = true;
  std::string reason;
  /// Empty if it is not available.
  Capabilities capabilities;
  /// An entry for each type of which something is known.
  std::vector<TypeCost> costs;
};

}  // namespace inlay

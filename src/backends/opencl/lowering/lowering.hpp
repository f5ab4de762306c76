#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/backend/region.hpp>
#include <inlay/detail/backend/store.hpp>
#include <inlay/ops/functions.hpp>

#include "src/backends/common/lowering.hpp"
#include "src/backends/opencl/driver/context.hpp"
#include "src/backends/opencl/exec/step.hpp"
#include "src/backends/opencl/lowering/precision.hpp"

namespace inlay::detail::opencl {

/// The values of `opencl.gemm` and `opencl.tuning`, in order.
enum class GemmChoice : std::uint8_t { automatic, own, clblast, portable };
enum class Tuning : std::uint8_t { automatic, off, fast, full };

class DeviceMemory;
class Tuner;

/// The back end as one model's options set it up. It outlives that model's kernels.
struct Setup {
  std::shared_ptr<Context> context;
  /// Where weights are allocated.
  DeviceMemory* memory = nullptr;
  std::string device_choice;
  bool half = false;  ///< "precision" is "fp16".
  bool fast_math = false;
  GemmChoice gemm = GemmChoice::automatic;
  Tuning tuning = Tuning::off;
  std::string cache_dir;
  Store* store = nullptr;
  /// Null if every program is to be built when it is first asked for.
  BackgroundBuilds* background = nullptr;
  bool may_build_later = true;
  std::string tuning_file;
  std::function<void(std::string_view)> progress;
  std::shared_ptr<Tuner> tuner;

  bool batches_launches() const {
    return context->device().batching != nullptr && gemm != GemmChoice::portable;
  }
};

/// Whether the region's graph is a decoder or a branch of one, and so runs mostly for a single token.
bool is_decoder(const Region& region);

/// What a rule works with while one region is prepared.
class Lowering : public RegionLowering {
 public:
  Lowering(const Setup& setup, Region& region)
      : RegionLowering(region),
        setup_(setup),
        policy_(region, setup.half),
        is_in_decoder_(is_decoder(region)) {}

  const Setup& setup() const { return setup_; }
  Context& context() const { return *setup_.context; }
  const DeviceProfile& device() const { return context().device(); }

  bool is_in_decoder() const { return is_in_decoder_; }

  /// The type that a value has in device memory: f16 for some f32 values under "fp16".
  DataType storage(ValueId value) const { return policy_.storage(value); }
  /// Whether a product may round this operand to half: "fp16" is on and no overflow is in sight.
  bool fits_half(ValueId value) const { return policy_.fits_half(value); }

  /// Weights on the device; `fill` writes `count` elements. See Region::pack. They may come from any file, so
  /// they must hold nothing that a kernel uses as an index.
  template <class T, class Fill>
  Result<Memory> pack(const PackName& name, std::int64_t count, const Fill& fill) const {
    if (count == 0) return Memory{};
    return region().pack(name, count * sizeof(T), [&](void* to) { fill(static_cast<T*>(to)); });
  }

  /// The unit for `nodes`, in graph order, which writes the outputs of the last of them.
  Unit unit(std::vector<NodeId> nodes, std::vector<ValueId> inputs, std::unique_ptr<Kernel> kernel) const;

 private:
  const Setup& setup_;
  StoragePolicy policy_;
  bool is_in_decoder_;
};

/// The name of a storage type in the kernels: "f32", "f16", "i8", ...
std::string_view type_name(DataType type);
/// The name of a function in activations.cl.
/// It may be a quicker form, if that is as exact as a `result` of this type.
std::string function_name(UnaryFunction function, DataType result = DataType::f32);

}  // namespace inlay::detail::opencl

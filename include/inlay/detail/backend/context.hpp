#pragma once

#include <cstdint>

#include <inlay/result.hpp>

namespace inlay {

/// A back end's share of one runtime. It is told of each load and unload there, also of models that do not
/// use the back end, on the thread that does it: calls for different models may overlap. `model` is
/// ModelInfo::id. Every `before` call is followed by its `after` call.
class BackendContext {
 public:
  virtual ~BackendContext() = default;

  virtual void before_load(std::uint64_t /*model*/) {}
  /// After a failure the model's targets are gone already, and no unload follows.
  virtual void after_load(std::uint64_t /*model*/, const Status& /*outcome*/) {}
  /// No run of the model is in flight. An error refuses the unload, unless the application has let go of the
  /// model, which then goes regardless.
  virtual Status before_unload(std::uint64_t /*model*/) { return {}; }
  /// With success the model's targets are gone. Otherwise a context refused, and the model stays.
  virtual void after_unload(std::uint64_t /*model*/, const Status& /*outcome*/) {}
};

}  // namespace inlay

#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/backend/device_info.hpp>
#include <inlay/options.hpp>
#include <inlay/result.hpp>
#include <inlay/runtime/model.hpp>

namespace inlay {

class Backend;
class Graph;

namespace detail {
class RuntimeState;
}

/// Holds the back ends, with their threads and devices, and the default options. Copies share all of that.
/// Every member may be called from any thread.
class Runtime {
 public:
  static Result<Runtime> create(std::string_view json_options = {});
  static Result<Runtime> create(const Options& options);

  const Options& options() const;

  /// Loads an ONNX or TFLite file, told apart by content. `json_options` are laid over the runtime's.
  /// The file is mapped: replace it by renaming, not by writing to it, while the model lives.
  Result<Model> load(const std::string& path, std::string_view json_options = {}) const;
  Result<Model> load(const std::string& path, const Options& options) const;
  /// The same from memory, which is copied.
  Result<Model> load(std::span<const std::byte> bytes, std::string_view json_options = {}) const;
  Result<Model> load(std::span<const std::byte> bytes, const Options& options) const;
  /// The same for a graph built in code.
  Result<Model> load(const Graph& graph, std::string_view json_options = {}) const;
  Result<Model> load(const Graph& graph, const Options& options) const;

  /// Makes a back end available to later loads under its id.
  Status add_backend(std::shared_ptr<Backend> backend);
  /// Models that already use it keep it alive.
  Status remove_backend(std::string_view id);
  std::vector<DeviceInfo> devices() const;

 private:
  explicit Runtime(std::shared_ptr<detail::RuntimeState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::RuntimeState> state_;
};

}  // namespace inlay

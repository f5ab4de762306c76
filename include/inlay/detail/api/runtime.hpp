#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/api/capabilities.hpp>
#include <inlay/detail/api/device_info.hpp>
#include <inlay/detail/api/model.hpp>
#include <inlay/detail/api/options.hpp>
#include <inlay/detail/support/other_path.hpp>
#include <inlay/result.hpp>

namespace inlay {

class Backend;
class Graph;
struct CustomOperator;

namespace detail {
class RuntimeState;

/// The other forms in which people hold a path, or a model's bytes.
template <OtherPath Path>
std::string as_loadable(const Path& path) {
  return path_text(path);
}
template <class Buffer,
          class Element = std::remove_cvref_t<decltype(*std::data(std::declval<const Buffer&>()))>>
  requires(sizeof(Element) == 1 && std::is_integral_v<Element> &&
           !std::is_convertible_v<const Buffer&, std::string_view>)
std::span<const std::byte> as_loadable(const Buffer& bytes) {
  return {reinterpret_cast<const std::byte*>(std::data(bytes)), std::size(bytes)};
}
template <class Source>
concept Loadable = requires(const Source& source) { detail::as_loadable(source); };

}  // namespace detail

/// An open file, or a part of one, such as an Android asset. Inlay neither closes it nor moves its position.
struct FileDescriptor {
  int value = -1;
  std::int64_t offset = 0;
  /// In bytes; -1 for the rest of the file.
  std::int64_t length = -1;
};

/// Holds the back ends, with their threads and devices, and the default options. Copies share all of that.
/// Every member may be called from any thread.
class Runtime {
 public:
  static Result<Runtime> create(std::string_view json_options = {});
  static Result<Runtime> create(const Options& options);

  const Options& options() const;

  /// Loads an ONNX, TFLite or `.inlay` file, told apart by content. `json_options` are laid over the
  /// runtime's. Either way the runtime's limit on memory and its distrust bind the load.
  Result<Model> load(const std::string& path, std::string_view json_options = {}) const;
  Result<Model> load(const std::string& path, const Options& options) const;
  /// The same from memory, which is copied.
  Result<Model> load(std::span<const std::byte> bytes, std::string_view json_options = {}) const;
  Result<Model> load(std::span<const std::byte> bytes, const Options& options) const;
  /// The same from an open file, which may be closed afterwards.
  Result<Model> load(FileDescriptor file, std::string_view json_options = {}) const;
  Result<Model> load(FileDescriptor file, const Options& options) const;
  /// The same for a graph built in code.
  Result<Model> load(const Graph& graph, std::string_view json_options = {}) const;
  Result<Model> load(const Graph& graph, const Options& options) const;
  /// The same for a `string_view` or a `filesystem::path`, and for bytes in a `vector<uint8_t>` or the like.
  template <detail::Loadable Source>
  Result<Model> load(const Source& source, std::string_view json_options = {}) const {
    return load(detail::as_loadable(source), json_options);
  }
  template <detail::Loadable Source>
  Result<Model> load(const Source& source, const Options& options) const {
    return load(detail::as_loadable(source), options);
  }

  /// Loads what an earlier load with the same options, `cache.token` among them, left in the cache. Fails as
  /// `not_found`, with the reason, if the model itself is needed.
  Result<Model> load_cached(std::string_view json_options = {}) const;
  Result<Model> load_cached(const Options& options) const;

  /// What `info().memory` would be after a load with these options, without allocating any of it.
  Result<MemoryNeeds> memory_needs(const std::string& path, const Options& options) const;
  Result<MemoryNeeds> memory_needs(std::span<const std::byte> bytes, const Options& options) const;
  Result<MemoryNeeds> memory_needs(FileDescriptor file, const Options& options) const;
  Result<MemoryNeeds> memory_needs(const Graph& graph, const Options& options) const;
  template <detail::Loadable Source>
  Result<MemoryNeeds> memory_needs(const Source& source, const Options& options) const {
    return memory_needs(detail::as_loadable(source), options);
  }
  /// The same with the runtime's options, and any JSON laid over them.
  template <class Source, std::convertible_to<std::string_view> Json>
  Result<MemoryNeeds> memory_needs(const Source& source, const Json& json_options) const {
    INLAY_ASSIGN(const Options merged, options().with(json_options));
    return memory_needs(source, merged);
  }
  template <class Source>
  Result<MemoryNeeds> memory_needs(const Source& source) const {
    return memory_needs(source, options());
  }

  /// Makes a back end available to later loads under its id.
  Status add_backend(std::shared_ptr<Backend> backend);
  /// Models that already use it keep it alive.
  Status remove_backend(std::string_view id);
  std::vector<DeviceInfo> devices() const;
  /// Opens each back end with the runtime's options to ask what it can do. Costs are only those that are set.
  std::vector<BackendInfo> backends() const;
  /// The same for one back end, with a time measured for each type that has none set. It takes seconds.
  Result<BackendInfo> measure_backend(std::string_view id) const;

  /// Lets later loads use an operator from <inlay/ops/custom.hpp>. It hides a built-in one of the same name.
  Status add_operator(CustomOperator definition);

 private:
  explicit Runtime(std::shared_ptr<detail::RuntimeState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::RuntimeState> state_;
};

}  // namespace inlay

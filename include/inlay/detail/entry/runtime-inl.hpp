#pragma once

#include <inlay/detail/api/runtime.hpp>
#include <inlay/detail/entry/load_model.hpp>
#include <inlay/detail/runtime/lifecycle-inl.hpp>
#include <inlay/detail/runtime/model_state.hpp>
#include <inlay/detail/runtime/runtime_state-inl.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/guarded.hpp>

namespace inlay {

INLAY_INLINE Result<Runtime> Runtime::create(std::string_view json_options) {
  return detail::guarded([&]() -> Result<Runtime> {
    INLAY_ASSIGN(const Options options, Options().with(json_options));
    return create(options);
  });
}

INLAY_INLINE Result<Runtime> Runtime::create(const Options& options) {
  return detail::guarded([&]() -> Result<Runtime> {
    auto state = std::make_shared<detail::RuntimeState>(options);
    INLAY_TRY(state->add_first_backends());
    INLAY_TRY(detail::check_backend_options(state->registry(), options, false));
    return Runtime(std::move(state));
  });
}

INLAY_INLINE const Options& Runtime::options() const { return state_->options; }

INLAY_INLINE Result<Model> Runtime::load(const std::string& path, const Options& options) const {
  INLAY_ASSIGN(auto model, detail::load_model(
                               state_, options,
                               [&](const Options& complete) { return detail::open_model(path, complete); },
                               detail::name_from_path(path)));
  return Model(std::move(model));
}

INLAY_INLINE Result<Model> Runtime::load(std::span<const std::byte> bytes, const Options& options) const {
  INLAY_ASSIGN(auto model, detail::load_model(state_, options, [&](const Options& complete) {
                 return detail::open_model(bytes, complete);
               }));
  return Model(std::move(model));
}

INLAY_INLINE Result<Model> Runtime::load(const Graph& graph, const Options& options) const {
  INLAY_ASSIGN(auto model,
               detail::load_model(
                   state_, options, [&](const Options&) { return detail::open_graph(graph); }, "graph"));
  return Model(std::move(model));
}

INLAY_INLINE Result<Model> Runtime::load(const std::string& path, std::string_view json_options) const {
  INLAY_ASSIGN(const Options merged, options().with(json_options));
  return load(path, merged);
}

INLAY_INLINE Result<Model> Runtime::load(std::span<const std::byte> bytes,
                                         std::string_view json_options) const {
  INLAY_ASSIGN(const Options merged, options().with(json_options));
  return load(bytes, merged);
}

INLAY_INLINE Result<Model> Runtime::load(const Graph& graph, std::string_view json_options) const {
  INLAY_ASSIGN(const Options merged, options().with(json_options));
  return load(graph, merged);
}

INLAY_INLINE Status Runtime::add_backend(std::shared_ptr<Backend> backend) {
  return detail::guarded([&] { return state_->add(std::move(backend)); });
}

INLAY_INLINE Status Runtime::remove_backend(std::string_view id) {
  return detail::guarded([&] { return state_->remove(id); });
}

INLAY_INLINE Status Runtime::add_operator(CustomOperator definition) {
  return detail::guarded([&] { return state_->add(std::move(definition)); });
}

INLAY_INLINE std::vector<DeviceInfo> Runtime::devices() const {
  std::vector<DeviceInfo> devices;
  (void)detail::guarded([&] {
    for (const auto& entry : state_->registry()) {
      for (DeviceInfo& device : entry->backend->devices()) devices.push_back(std::move(device));
    }
    return Status();
  });
  return devices;
}

}  // namespace inlay

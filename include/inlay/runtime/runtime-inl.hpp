#pragma once

#include <algorithm>

#include <inlay/reference/backend.hpp>
#include <inlay/runtime/lifecycle-inl.hpp>
#include <inlay/runtime/model_state.hpp>
#include <inlay/runtime/runtime.hpp>
#include <inlay/support/config.hpp>
#include <inlay/support/guarded.hpp>
#include <inlay/support/suggestion.hpp>

namespace inlay {

namespace detail {

inline std::vector<std::string> ids_of(const Registry& registry) {
  std::vector<std::string> ids;
  for (const auto& entry : registry) ids.push_back(entry->id);
  return ids;
}

inline bool has(const std::vector<std::string>& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

inline std::shared_ptr<const Registration> register_backend(std::shared_ptr<Backend> backend) {
  auto entry = std::make_shared<Registration>();
  entry->id = backend->id();
  entry->backend = std::move(backend);
  entry->context = entry->backend->make_context();
  return entry;
}

INLAY_INLINE RuntimeState::RuntimeState(Options defaults) : options(std::move(defaults)) {
  CompiledBackends compiled = compiled_backends();
  compiled.all.push_back(make_reference_backend());
  for (auto& backend : compiled.all) registry_.push_back(register_backend(std::move(backend)));
  fallbacks_ = std::move(compiled.fallbacks);
  fallbacks_.emplace_back(reference_id);
}

INLAY_INLINE Registry RuntimeState::registry() const {
  const std::scoped_lock lock(mutex_);
  return registry_;
}

INLAY_INLINE Status check_backend_options(const Registry& registry, const Options& given, bool complete) {
  if (given.backends.empty())
    return fail(ErrorCode::invalid_option, "option 'backends' must name at least one back end");
  if (!given.plugins.empty()) {
    return fail(ErrorCode::unsupported,
                "option 'plugins' is not supported yet; link the back end and call Runtime::add_backend");
  }
  if (has(given.backends, "auto")) {
    return fail(ErrorCode::unsupported,
                R"(option 'backends' does not support "auto" yet; give a list such as ["opencl", "cpu"])");
  }
  for (const auto& entry : registry) {
    Settings settings(given, entry->id);
    entry->backend->check_options(settings);
    INLAY_TRY(settings.status());
  }
  if (!complete) return {};
  const std::vector<std::string> ids = ids_of(registry);
  for (const auto& [key, setting] : given.settings) {
    const std::size_t dot = std::min(key.find('.'), key.size());
    if (dot < key.size() && has(ids, std::string_view(key).substr(0, dot))) continue;
    std::vector<std::string> candidates = {"async.threads", "cache.dir", "limits.memory_bytes"};
    for (const std::string& id : ids) candidates.push_back(id + key.substr(dot));
    return fail(ErrorCode::invalid_option, "unknown option '", key, '\'', suggestion(key, candidates));
  }
  for (const std::string& id : given.backends) {
    if (!has(ids, id))
      return fail(ErrorCode::invalid_option, "option 'backends' names '", id, "', which is no back end",
                  suggestion(id, ids));
  }
  return {};
}

INLAY_INLINE Result<std::vector<std::shared_ptr<Backend>>> RuntimeState::backends_for(
    const Registry& registry, const Options& given) const {
  std::vector<std::string> order = given.backends;
  if (given.fallback) order.insert(order.end(), fallbacks_.begin(), fallbacks_.end());
  std::vector<std::shared_ptr<Backend>> chosen;
  for (const std::string& id : order) {
    for (const auto& entry : registry) {
      if (entry->id == id && std::find(chosen.begin(), chosen.end(), entry->backend) == chosen.end())
        chosen.push_back(entry->backend);
    }
  }
  if (chosen.empty())
    return fail(ErrorCode::unavailable, "none of the back ends ", quoted_list(order), " is in the runtime");
  return chosen;
}

INLAY_INLINE Status RuntimeState::add(std::shared_ptr<Backend> backend) {
  const std::string id = backend ? backend->id() : std::string();
  if (id.empty() || id.find('.') != std::string::npos ||
      has({"auto", "async", "cache", "dump", "limits", "shapes"}, id)) {
    return fail(ErrorCode::invalid_argument, '\'', id, "' cannot be the id of a back end");
  }
  const std::scoped_lock lock(mutex_);
  if (has(ids_of(registry_), id))
    return fail(ErrorCode::invalid_argument, "the runtime already has a back end '", id, '\'');
  registry_.push_back(register_backend(std::move(backend)));
  return {};
}

INLAY_INLINE Status RuntimeState::remove(std::string_view id) {
  const std::scoped_lock lock(mutex_);
  if (std::erase_if(registry_, [&](const auto& entry) { return entry->id == id; }) != 0) return {};
  return fail(ErrorCode::not_found, "the runtime has no back end '", id, '\'',
              suggestion(id, ids_of(registry_)));
}

inline Status check_operator(const CustomOperator* definition) {
  if (definition != nullptr && !definition->name.empty() && definition->shape_rule && definition->kernel)
    return {};
  return fail(ErrorCode::invalid_argument, "a custom operator needs a name, a shape rule and a kernel");
}

INLAY_INLINE Status RuntimeState::add(CustomOperator definition) {
  INLAY_TRY(check_operator(&definition));
  if (definition.domain == "ai.onnx") definition.domain.clear();
  const std::scoped_lock lock(mutex_);
  if (find_custom(operators_, definition.domain, definition.name)) {
    return fail(ErrorCode::invalid_argument, "the runtime already has an operator '", definition.name,
                "' in the domain '", definition.domain, '\'');
  }
  operators_.push_back(std::make_shared<const CustomOperator>(std::move(definition)));
  return {};
}

INLAY_INLINE Result<Options> RuntimeState::with_operators(Options given) const {
  for (const auto& definition : given.operators) INLAY_TRY(check_operator(definition.get()));
  const std::scoped_lock lock(mutex_);
  given.operators.insert(given.operators.begin(), operators_.begin(), operators_.end());
  return given;
}

inline Result<std::shared_ptr<ModelState>> load_model(const std::shared_ptr<RuntimeState>& runtime,
                                                      const Options& options,
                                                      FunctionRef<Result<ModelSource>(const Options&)> open,
                                                      std::string_view name = "model") {
  return guarded([&]() -> Result<std::shared_ptr<ModelState>> {
    INLAY_ASSIGN(const Options complete, runtime->with_operators(options));
    return ModelState::load(
        runtime, complete, [&] { return open(complete); }, name);
  });
}

inline Result<ModelSource> open_graph(const Graph& graph) {
  INLAY_TRY(validate(graph));
  return ModelSource{"graph", [graph]() -> Result<ImportedModel> { return ImportedModel{graph, "graph"}; }};
}

}  // namespace detail

INLAY_INLINE Result<Runtime> Runtime::create(std::string_view json_options) {
  INLAY_ASSIGN(const Options options, Options().with(json_options));
  return create(options);
}

INLAY_INLINE Result<Runtime> Runtime::create(const Options& options) {
  return detail::guarded([&]() -> Result<Runtime> {
    auto state = std::make_shared<detail::RuntimeState>(options);
    INLAY_TRY(detail::check_backend_options(state->registry(), options, false));
    return Runtime(std::move(state));
  });
}

INLAY_INLINE const Options& Runtime::options() const { return state_->options; }

INLAY_INLINE Result<Model> Runtime::load(const std::string& path, const Options& options) const {
  INLAY_ASSIGN(auto model, detail::load_model(
                               state_, options,
                               [&](const Options& complete) { return detail::open_model(path, complete); },
                               std::string_view(path).substr(path.find_last_of('/') + 1)));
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

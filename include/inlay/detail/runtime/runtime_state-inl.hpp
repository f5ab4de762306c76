#pragma once

#include <algorithm>

#include <inlay/detail/backend/reference.hpp>
#include <inlay/detail/load/services.hpp>
#include <inlay/detail/runtime/runtime_state.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/suggestion.hpp>

namespace inlay::detail {

inline std::vector<std::string> ids_of(const Registry& registry) {
  std::vector<std::string> ids;
  for (const auto& entry : registry) ids.push_back(entry->id);
  return ids;
}

inline bool has(const std::vector<std::string>& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

inline Status enrol(Registry& registry, std::shared_ptr<Backend> backend, const void* library = nullptr) {
  const std::string id = backend ? backend->id() : std::string();
  if (id.empty() || id.find('.') != std::string::npos ||
      has({"auto", "async", "cache", "dump", "limits", "shapes", "state"}, id)) {
    return fail(ErrorCode::invalid_argument, '\'', id, "' cannot be the id of a back end");
  }
  if (has(ids_of(registry), id))
    return fail(ErrorCode::invalid_argument, "the runtime already has a back end '", id, '\'');
  std::unique_ptr<BackendContext> context = backend->make_context();
  registry.push_back(
      std::make_shared<Registration>(Registration{id, std::move(backend), std::move(context), library}));
  return {};
}

/// A library counts once, however its path is spelled.
inline Status enrol_plugin(Registry& registry, const std::string& path) {
  INLAY_ASSIGN(Plugin plugin, load_plugin(path));
  const auto is_same = [&](const auto& entry) { return entry->library == plugin.library; };
  if (std::any_of(registry.begin(), registry.end(), is_same)) return {};
  const Status enrolled = enrol(registry, std::move(plugin.backend), plugin.library);
  if (enrolled) return {};
  return fail(enrolled.error().code, "cannot add the plug-in '", path, "': ", enrolled.error().message);
}

INLAY_INLINE RuntimeState::RuntimeState(Options defaults) : options(std::move(defaults)) {}

INLAY_INLINE Status RuntimeState::add_first_backends() {
  CompiledBackends compiled = compiled_backends();
  compiled.all.push_back(make_reference_backend());
  for (auto& backend : compiled.all) INLAY_TRY(enrol(registry_, std::move(backend)));
  fallbacks_ = std::move(compiled.fallbacks);
  fallbacks_.emplace_back(reference_id);
  for (const std::string& path : options.plugins) INLAY_TRY(enrol_plugin(registry_, path));
  return {};
}

INLAY_INLINE Status RuntimeState::add_own_plugins(Registry& registry, const Options& given) const {
  for (const std::string& path : given.plugins) {
    if (!has(options.plugins, path)) INLAY_TRY(enrol_plugin(registry, path));
  }
  return {};
}

INLAY_INLINE std::string RuntimeState::baseline() const {
  const std::vector<std::string> ids = ids_of(registry());
  const auto found = std::find_first_of(fallbacks_.begin(), fallbacks_.end(), ids.begin(), ids.end());
  return found != fallbacks_.end() ? *found : ids.empty() ? fallbacks_[0] : ids[0];
}

INLAY_INLINE Registry RuntimeState::registry() const {
  const std::scoped_lock lock(mutex_);
  return registry_;
}

INLAY_INLINE Status check_backend_options(const Registry& registry, const Options& given, bool complete) {
  if (given.backends.empty())
    return fail(ErrorCode::invalid_option, "option 'backends' must name at least one back end");
  if (has(given.backends, "auto") && given.backends.size() > 1)
    return fail(ErrorCode::invalid_option, R"(option 'backends' must be "auto" alone, or a list of names)");
  const bool has_costs = std::any_of(given.settings.begin(), given.settings.end(), [](const auto& entry) {
    return entry.first.find(".cost") != std::string::npos;
  });
  for (const auto& entry : registry) {
    Settings settings(given, entry->id);
    entry->backend->check_options(settings);
    if (has_costs) read_costs(settings);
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
  for (const BackendAllocator& entry : given.backend_allocators) {
    if (!has(ids, entry.backend))
      return fail(ErrorCode::invalid_option, "an allocator is given for '", entry.backend,
                  "', which is no back end", suggestion(entry.backend, ids));
  }
  for (const std::string& id : given.backends) {
    if (!has(ids, id))
      return fail(ErrorCode::invalid_option, "option 'backends' names '", id,
                  "', which is no back end (there are ", quoted_list(ids), ')', suggestion(id, ids));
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
  const std::scoped_lock lock(mutex_);
  return enrol(registry_, std::move(backend));
}

INLAY_INLINE Result<std::shared_ptr<const Registration>> RuntimeState::find(std::string_view id) const {
  const Registry known = registry();
  for (const auto& entry : known) {
    if (entry->id == id) return entry;
  }
  return fail(ErrorCode::not_found, "the runtime has no back end '", id, '\'', suggestion(id, ids_of(known)));
}

INLAY_INLINE Status RuntimeState::remove(std::string_view id) {
  // Held here, so that the back end's destructor runs after the lock is released.
  INLAY_ASSIGN(const auto entry, find(id));
  const std::scoped_lock lock(mutex_);
  std::erase(registry_, entry);
  return {};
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

INLAY_INLINE Result<Options> RuntimeState::complete(Options given) const {
  if (options.memory_limit_bytes != 0 &&
      (given.memory_limit_bytes == 0 || given.memory_limit_bytes > options.memory_limit_bytes))
    given.memory_limit_bytes = options.memory_limit_bytes;
  if (!given.trust_prepared.is_set() || !options.trust_prepared.allows_data())
    given.trust_prepared = options.trust_prepared;
  for (const auto& definition : given.operators) INLAY_TRY(check_operator(definition.get()));
  const std::scoped_lock lock(mutex_);
  given.operators.insert(given.operators.begin(), operators_.begin(), operators_.end());
  return given;
}

}  // namespace inlay::detail

#pragma once

// The members of Runtime and Model that store a model, load a stored one, or only measure one.

#include <inlay/detail/api/runtime.hpp>
#include <inlay/detail/entry/load_model.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay {

namespace detail {

inline Result<MemoryNeeds> measure_model(const std::shared_ptr<RuntimeState>& runtime, const Options& given,
                                         FunctionRef<Result<ModelSource>(const Options&)> open) {
  return guarded([&]() -> Result<MemoryNeeds> {
    if (std::find(given.backends.begin(), given.backends.end(), "auto") != given.backends.end()) {
      return fail(ErrorCode::invalid_option,
                  R"(memory needs depend on the back ends, and "auto" must run the model to choose them)");
    }
    Options options = given;
    options.allocators = {};
    options.backend_allocators.clear();
    options.observers.clear();
    options.dump_dir.clear();
    options.cache_dir.clear();
    options.cache_fd = -1;
    INLAY_ASSIGN(const auto model, load_model(runtime, options, [&](const Options& complete) {
                   Result<ModelSource> source = open(complete);
                   if (source) source->only_measured = true;
                   return source;
                 }));
    return model->info().memory;
  });
}

}  // namespace detail

INLAY_INLINE Result<Model> Runtime::load(FileDescriptor file, const Options& options) const {
  INLAY_ASSIGN(auto model, detail::load_model(state_, options, [&](const Options& complete) {
                 return detail::open_model(file, complete);
               }));
  return Model(std::move(model));
}

INLAY_INLINE Result<Model> Runtime::load(FileDescriptor file, std::string_view json_options) const {
  INLAY_ASSIGN(const Options merged, options().with(json_options));
  return load(file, merged);
}

INLAY_INLINE Result<Model> Runtime::load_cached(const Options& options) const {
  INLAY_ASSIGN(auto model, detail::load_model(state_, options, [](const Options& complete) {
                 return detail::open_cached_model(complete);
               }));
  return Model(std::move(model));
}

INLAY_INLINE Result<Model> Runtime::load_cached(std::string_view json_options) const {
  INLAY_ASSIGN(const Options merged, options().with(json_options));
  return load_cached(merged);
}

INLAY_INLINE Result<MemoryNeeds> Runtime::memory_needs(const std::string& path,
                                                       const Options& options) const {
  return detail::measure_model(state_, options,
                               [&](const Options& complete) { return detail::open_model(path, complete); });
}

INLAY_INLINE Result<MemoryNeeds> Runtime::memory_needs(std::span<const std::byte> bytes,
                                                       const Options& options) const {
  return detail::measure_model(state_, options,
                               [&](const Options& complete) { return detail::open_model(bytes, complete); });
}

INLAY_INLINE Result<MemoryNeeds> Runtime::memory_needs(FileDescriptor file, const Options& options) const {
  return detail::measure_model(state_, options,
                               [&](const Options& complete) { return detail::open_model(file, complete); });
}

INLAY_INLINE Result<MemoryNeeds> Runtime::memory_needs(const Graph& graph, const Options& options) const {
  return detail::measure_model(state_, options, [&](const Options&) { return detail::open_graph(graph); });
}

INLAY_INLINE Status Model::save(const std::string& path, const SaveOptions& options) const {
  return state_->named(detail::guarded([&]() -> Status {
    INLAY_ASSIGN(const auto pass, state_->enter());
    const detail::ActivityFrame frame(state_->subject());
    return state_->prepared()->save(path, options);
  }));
}

}  // namespace inlay

#pragma once

// The platform of the header-only form: standard C++ and nothing else.

#include <limits>

#include <inlay/detail/backend/absent_backend.hpp>
#include <inlay/detail/backend/dma_buf.hpp>
#include <inlay/detail/load/services.hpp>
#include <inlay/detail/support/threads.hpp>

namespace inlay {

inline Result<Options> Options::with(std::string_view json) const {
  if (json.empty()) return *this;
  return fail(ErrorCode::unsupported,
              "JSON options need the compiled library; pass an inlay::Options instead");
}

namespace detail {

inline Status no_importers() {
  return fail(
      ErrorCode::unsupported,
      "reading model files needs the compiled library; the header-only form runs graphs built in code");
}

inline Result<ModelSource> open_model(const std::string& /*path*/, const Options& /*options*/) {
  return no_importers();
}
inline Result<ModelSource> open_model(std::span<const std::byte> /*bytes*/, const Options& /*options*/) {
  return no_importers();
}

inline Result<ModelSource> open_model(const FileDescriptor& /*file*/, const Options& /*options*/) {
  return no_importers();
}
inline Result<ModelSource> open_cached_model(const Options& /*options*/) { return no_importers(); }

inline std::unique_ptr<Archive> open_archive(const ModelSource& /*source*/, const Options& /*options*/) {
  return nullptr;
}
inline std::shared_ptr<Store> cache_notes(const Options& /*options*/) { return nullptr; }
inline Status save_model(const ModelSource& /*source*/, const Options& /*options*/,
                         const std::string& /*path*/, const ExtraFiles& /*extra_files*/,
                         const std::function<Status(Archive&)>& /*prepare*/) {
  return fail(ErrorCode::unsupported, "saving a model needs the compiled library");
}

inline CompiledBackends compiled_backends() {
  constexpr const char* reason = "the header-only form has only the reference back end";
  return {{std::make_shared<AbsentBackend>("cpu", reason), std::make_shared<AbsentBackend>("opencl", reason)},
          {}};
}

inline Result<Plugin> load_plugin(const std::string& /*path*/) {
  return fail(ErrorCode::unsupported,
              "plug-ins need the compiled library; call Runtime::add_backend instead");
}

inline std::uint64_t process_memory_limit() { return std::numeric_limits<std::size_t>::max() / 16; }

inline std::vector<std::string> known_operator_names() { return {}; }

inline std::int64_t process_id() { return 0; }

inline std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

inline void keep_code_for(std::thread& /*thread*/) {}

inline void release_pages(const std::shared_ptr<const void>& /*data*/) {}

inline Result<std::unique_ptr<ImportedMemory>> map_dma_buf(int /*descriptor*/, bool /*writes*/) {
  return fail(ErrorCode::unsupported, "mapping a dma-buf needs the compiled library");
}

}  // namespace detail

}  // namespace inlay

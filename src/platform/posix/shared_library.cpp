#include <dlfcn.h>

#include "src/platform/file.hpp"
#include "src/platform/shared_library.hpp"

namespace inlay::detail::platform {
namespace {

Result<void*> load(const std::string& name) {
  if (void* handle = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  const char* const why = ::dlerror();  // NOLINT(concurrency-mt-unsafe): each thread has its own message.
  return fail(ErrorCode::io, why != nullptr ? why : "it could not be loaded");
}

}  // namespace

Result<SharedLibrary> SharedLibrary::open_file(const std::string& path) {
  INLAY_ASSIGN(const File file, File::open(path));
  INLAY_ASSIGN(const FileStatus status, file.status());
  if (status.kind != FileStatus::Kind::regular) return fail(ErrorCode::io, "it is not a file");
  // A name without a slash would be looked for along the library path.
  INLAY_ASSIGN(void* const handle, load(path.find('/') == std::string::npos ? "./" + path : path));
  return SharedLibrary({handle, ::dlclose});
}

Result<SharedLibrary> SharedLibrary::open_installed(const char* name) {
  INLAY_ASSIGN(void* const handle, load(name));
  return SharedLibrary({std::shared_ptr<void>(), handle});
}

SharedLibrary SharedLibrary::process() { return SharedLibrary({std::shared_ptr<void>(), RTLD_DEFAULT}); }

void* SharedLibrary::symbol(const char* name) const { return ::dlsym(handle_.get(), name); }

}  // namespace inlay::detail::platform

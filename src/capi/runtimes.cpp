// Runtimes, and the callbacks that their options hold.

#include <algorithm>
#include <utility>

#include <inlay/cache.hpp>

#include "src/capi/handles.hpp"

using namespace inlay;
using namespace inlay::detail::capi;

struct InlayOptions {
  Options options;
};

namespace {

static_assert(static_cast<int>(LogLevel::warning) == INLAY_LOG_WARNING);

/// The caller's pointer, released with its last owner.
class UserData {
 public:
  UserData(void* pointer, InlayRelease release) : pointer_(pointer), release_(release) {}
  UserData(UserData&& other) noexcept : UserData(other.pointer_, std::exchange(other.release_, nullptr)) {}
  ~UserData() {
    if (release_ != nullptr) release_(pointer_);
  }

  void* get() const { return pointer_; }

 private:
  void* pointer_;
  InlayRelease release_;
};

struct CallbackAllocator {
  void* allocate(std::size_t bytes, std::size_t alignment) const {
    void* block = on_allocate(user_data.get(), bytes, alignment);
    if (reinterpret_cast<std::uintptr_t>(block) % alignment == 0) return block;
    // As from plain malloc. Kernels would crash on it.
    deallocate(block, bytes, alignment);
    return nullptr;
  }
  void deallocate(void* block, std::size_t bytes, std::size_t alignment) const {
    on_deallocate(user_data.get(), block, bytes, alignment);
  }
  static MemorySource source() { return MemorySource::heap; }

  InlayAllocate on_allocate;
  InlayDeallocate on_deallocate;
  UserData user_data;
};

Status check_backend(const std::vector<BackendInfo>& known, std::string_view id) {
  for (const BackendInfo& info : known) {
    if (info.id == id) return info.available ? Status() : fail(ErrorCode::unavailable, id, ": ", info.reason);
  }
  return fail(ErrorCode::not_found, "there is no back end named '", id, '\'');
}

Status hand_over(Result<Runtime> made, InlayRuntime** runtime) {
  INLAY_TRY(made);
  *runtime = new InlayRuntime{std::move(*made)};
  return {};
}

}  // namespace

InlayError* inlay_options_create(const char* json, InlayOptions** options) {
  return call(__func__, {result(options, "options")}, [&]() -> Status {
    INLAY_ASSIGN(Options parsed, Options().with(json_of(json)));
    *options = new InlayOptions{std::move(parsed)};
    return {};
  });
}

InlayError* inlay_options_add(InlayOptions* options, const char* json) {
  return call(__func__, {{options, "options"}}, [&]() -> Status {
    INLAY_ASSIGN(options->options, options->options.with(json_of(json)));
    return {};
  });
}

InlayError* inlay_options_set_allocator(InlayOptions* options, int32_t roles, InlayAllocate allocate,
                                        InlayDeallocate deallocate, void* user_data, InlayRelease release) {
  UserData owned(user_data, release);
  return call(__func__, {{options, "options"}, {allocate, "allocate"}, {deallocate, "deallocate"}},
              [&]() -> Status {
                if (roles <= 0 || roles >= 2 * INLAY_MEMORY_SCRATCH)
                  return fail(ErrorCode::invalid_argument, roles, " is no sum of InlayMemoryRole");
                const Allocator allocator(CallbackAllocator{allocate, deallocate, std::move(owned)});
                Allocators& allocators = options->options.allocators;
                if ((roles & INLAY_MEMORY_WEIGHTS) != 0) allocators.weights = allocator;
                if ((roles & INLAY_MEMORY_ACTIVATIONS) != 0) allocators.activations = allocator;
                if ((roles & INLAY_MEMORY_SCRATCH) != 0) allocators.scratch = allocator;
                return {};
              });
}

InlayError* inlay_options_set_log(InlayOptions* options, InlayLog log, void* user_data,
                                  InlayRelease release) {
  UserData owned(user_data, release);
  return call(__func__, {{options, "options"}, {log, "log"}}, [&]() -> Status {
    options->options.log = [log, shared = std::make_shared<UserData>(std::move(owned))](
                               LogLevel level, std::string_view message) {
      log(shared->get(), static_cast<int32_t>(level), std::string(message).c_str());
    };
    return {};
  });
}

void inlay_options_free(InlayOptions* options) { delete options; }

InlayError* inlay_runtime_create(const char* json, InlayRuntime** runtime) {
  return call(__func__, {result(runtime, "runtime")},
              [&] { return hand_over(Runtime::create(json_of(json)), runtime); });
}

InlayError* inlay_runtime_create_with(const InlayOptions* options, InlayRuntime** runtime) {
  return call(__func__, {{options, "options"}, result(runtime, "runtime")},
              [&] { return hand_over(Runtime::create(options->options), runtime); });
}

InlayError* inlay_runtime_check_backend(const InlayRuntime* runtime, const char* backend) {
  return call(__func__, {{runtime, "runtime"}, {backend, "backend"}},
              [&] { return check_backend(runtime->runtime.backends(), backend); });
}

InlayError* inlay_runtime_check(const InlayRuntime* runtime) {
  return call(__func__, {{runtime, "runtime"}}, [&]() -> Status {
    const Options& options = runtime->runtime.options();
    // These need no device, so none is opened to ask.
    const auto is_sure = [](const std::string& id) {
      return id == "cpu" || id == "reference" || id == "auto";
    };
    if (options.fallback || std::any_of(options.backends.begin(), options.backends.end(), is_sure)) return {};
    const std::vector<BackendInfo> known = runtime->runtime.backends();
    Status status;
    for (const std::string& id : options.backends) {
      status = check_backend(known, id);
      if (status) break;
    }
    return status;
  });
}

void inlay_runtime_free(InlayRuntime* runtime) { delete runtime; }

InlayError* inlay_cache_purge(const char* folder) {
  return call(__func__, {{folder, "folder"}}, [&]() -> Status {
    INLAY_ASSIGN(const CachePurge purge, purge_cache(folder));
    purge.deleted.wait();
    return {};
  });
}

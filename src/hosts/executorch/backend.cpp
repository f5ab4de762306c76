// The run-time half of Inlay's ExecuTorch back end. Linking this file into a program registers
// "InlayBackend".

#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/platform/log.h>

#include <atomic>
#include <map>
#include <mutex>
#include <new>
#include <set>

#include "options.hpp"
#include "partition.hpp"

namespace inlay::detail::executorch {
namespace {

using namespace ::executorch::ET_RUNTIME_NAMESPACE;
using ::executorch::runtime::ArrayRef;
using ::executorch::runtime::BackendOption;
using ::executorch::runtime::Error;
using ::executorch::runtime::FreeableBuffer;
using ::executorch::runtime::kMaxOptionValueLength;
using ::executorch::runtime::Result;
using ::executorch::runtime::Span;
using OptionText = std::array<char, kMaxOptionValueLength>;

Error error_for(std::int32_t code) {
  switch (code) {
    case INLAY_OK: return Error::Ok;
    case INLAY_ERROR_INVALID_ARGUMENT:
    case INLAY_ERROR_INVALID_OPTION: return Error::InvalidArgument;
    case INLAY_ERROR_INVALID_MODEL: return Error::InvalidProgram;
    case INLAY_ERROR_NOT_FOUND: return Error::NotFound;
    case INLAY_ERROR_IO: return Error::AccessFailed;
    case INLAY_ERROR_UNSUPPORTED:
    case INLAY_ERROR_UNAVAILABLE: return Error::DelegateInvalidCompatibility;
    case INLAY_ERROR_OUT_OF_MEMORY:
    case INLAY_ERROR_LIMIT_EXCEEDED: return Error::DelegateMemoryAllocationFailed;
    default: return Error::Internal;
  }
}

template <std::size_t size>
std::string text_of(const char* letters) {
  return {letters, std::find(letters, letters + size, '\0')};
}

Failure read(const BackendOption& option, std::string& key, std::string& value) {
  key = text_of<sizeof option.key>(option.key);
  if (const bool* flag = std::get_if<bool>(&option.value)) value = *flag ? "true" : "false";
  if (const int* number = std::get_if<int>(&option.value)) value = std::to_string(*number);
  if (const auto* text = std::get_if<OptionText>(&option.value))
    value = text_of<kMaxOptionValueLength>(text->data());
  if (value.size() < kMaxOptionValueLength - 1) return {};
  return {INLAY_ERROR_INVALID_OPTION, "the option '" + key + "' is so long that ExecuTorch may have cut it"};
}

OptionText option_text(const std::string& text) {
  OptionText letters{};
  text.copy(letters.data(), letters.size() - 1);
  return letters;
}

/// Those that run a step of the model, between commas.
std::string backends_of(const InlayModel* model) {
  std::set<std::string> used;
  for (std::uint64_t i = 0; i < inlay_model_node_count(model); ++i) {
    const char* backend = nullptr;
    if (!Failure(inlay_model_node(model, i, nullptr, nullptr, &backend, nullptr))) used.insert(backend);
  }
  std::string list;
  for (const std::string& backend : used) list += (list.empty() ? "" : ",") + backend;
  return list;
}

class InlayBackend final : public BackendInterface {
 public:
  bool is_available() const override {
    return answer([&]() -> Failure {
             if (inlay_api_version() < INLAY_API_VERSION)
               return {INLAY_ERROR_UNAVAILABLE, "the library is older than this back end"};
             std::shared_ptr<const InlayRuntime> runtime;
             INLAY_RETURN_FAILURE(runtime_for(application_options(), runtime));
             return inlay_runtime_check(runtime.get());
           }) == Error::Ok;
  }

  Result<DelegateHandle*> init(BackendInitContext& context, FreeableBuffer* blob,
                               ArrayRef<CompileSpec> specs) const override {
    std::unique_ptr<Partition> partition;
    const Error error = answer([&]() -> Failure {
      std::shared_ptr<const InlayRuntime> runtime;
      Options options;
      INLAY_RETURN_FAILURE(gather_options(specs, context.runtime_specs(), options));
      INLAY_RETURN_FAILURE(runtime_for(options, runtime));
      partition = std::make_unique<Partition>();
      INLAY_RETURN_FAILURE(partition->load(std::move(runtime), blob->data(), blob->size()));
      ++loads_;
      cache_hits_ += inlay_model_cache_use(partition->model()) == INLAY_CACHE_HIT ? 1 : 0;
      const std::scoped_lock lock(mutex_);
      last_backends_ = backends_of(partition->model());
      return {};
    });
    if (error != Error::Ok) return error;
    blob->Free();
    return partition.release();
  }

  Error execute(BackendExecutionContext& /*context*/, DelegateHandle* handle,
                Span<EValue*> arguments) const override {
    const Error error = answer([&] { return static_cast<Partition*>(handle)->run(arguments); });
    if (error == Error::Ok) ++runs_;
    return error;
  }

  void destroy(DelegateHandle* handle) const override { delete static_cast<Partition*>(handle); }

  /// For later loads. If one is refused, none is set.
  Error set_option(BackendOptionContext& /*context*/, const Span<BackendOption>& given) override {
    return answer([&]() -> Failure {
      const std::scoped_lock lock(mutex_);
      Options options = options_;
      for (const BackendOption& option : given) {
        std::string key, value;
        INLAY_RETURN_FAILURE(read(option, key, value));
        INLAY_RETURN_FAILURE(key == "purge_cache" ? Failure(inlay_cache_purge(value.c_str()))
                                                  : options.set(key, value));
      }
      options_ = std::move(options);
      return {};
    });
  }

  Error get_option(BackendOptionContext& /*context*/, Span<BackendOption>& asked) override {
    const std::scoped_lock lock(mutex_);
    for (BackendOption& option : asked) {
      const auto is = [&](const char* key) { return std::strncmp(option.key, key, sizeof option.key) == 0; };
      if (is("loads")) {
        option.value = loads_.load();
      } else if (is("cache_hits")) {
        option.value = cache_hits_.load();
      } else if (is("runs")) {
        option.value = runs_.load();
      } else if (is("last_backends")) {
        option.value = option_text(last_backends_);
      } else if (is("last_error")) {
        option.value = option_text(last_error_);
      } else {
        return Error::NotFound;
      }
    }
    return Error::Ok;
  }

 private:
  /// ExecuTorch's errors are bare numbers, so the sentence goes to its log, and is kept.
  template <class Work>
  Error answer(const Work& work) const {
    const auto attempt = [&] {
      Failure failure = work();
      if (!failure) return Error::Ok;
      ET_LOG(Error, "Inlay: %s", failure.text.c_str());
      const std::scoped_lock lock(mutex_);
      last_error_ = std::move(failure.text);
      return error_for(failure.code);
    };
#if defined(__cpp_exceptions)
    try {
      return attempt();
    } catch (const std::bad_alloc&) {
      return Error::DelegateMemoryAllocationFailed;
    }
#else
    return attempt();
#endif
  }

  Options application_options() const {
    const std::scoped_lock lock(mutex_);
    return options_;
  }

  Failure gather_options(ArrayRef<CompileSpec> stored, Span<const BackendOption> for_this_load,
                         Options& options) const {
    for (const CompileSpec& spec : stored) {
      const char* value = static_cast<const char*>(spec.value.buffer);
      INLAY_RETURN_FAILURE(options.set_stored(spec.key, {value, value + spec.value.nbytes}));
    }
    options.override_with(application_options());
    for (const BackendOption& option : for_this_load) {
      std::string key, value;
      INLAY_RETURN_FAILURE(read(option, key, value));
      INLAY_RETURN_FAILURE(options.set(key, value));
    }
    return {};
  }

  /// Partitions with the same options share a runtime, and so its threads and its device.
  Failure runtime_for(const Options& options, std::shared_ptr<const InlayRuntime>& runtime) const {
    const std::scoped_lock lock(mutex_);
    for (auto entry = runtimes_.begin(); entry != runtimes_.end();)
      entry = entry->second.expired() ? runtimes_.erase(entry) : std::next(entry);
    std::weak_ptr<const InlayRuntime>& shared = runtimes_[options.identity()];
    runtime = shared.lock();
    if (runtime) return {};
    Owned<InlayRuntime> made;
    INLAY_RETURN_FAILURE(options.make_runtime(made));
    shared = runtime = std::shared_ptr<InlayRuntime>(std::move(made));
    return {};
  }

  // ExecuTorch calls from any thread, and mostly through const members.
  mutable std::mutex mutex_;
  Options options_;
  mutable std::map<std::string, std::weak_ptr<const InlayRuntime>> runtimes_;
  mutable std::string last_backends_;
  mutable std::string last_error_;
  mutable std::atomic<int> loads_ = 0;
  mutable std::atomic<int> cache_hits_ = 0;
  mutable std::atomic<int> runs_ = 0;
};

// Never destroyed: a method in a static object may outlive it.
[[maybe_unused]] const Error registered = register_backend({"InlayBackend", new InlayBackend});

}  // namespace
}  // namespace inlay::detail::executorch

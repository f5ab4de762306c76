// What ONNX Runtime calls.

#include <algorithm>

#include <inlay/detail/support/version.hpp>

#include "src/hosts/onnxruntime/claims.hpp"
#include "src/hosts/onnxruntime/fused_node.hpp"

namespace inlay::detail::hosts::ort {
namespace {

constexpr const char* provider_name = "InlayExecutionProvider";
/// ONNX Runtime keeps a provider's options among the session's, under its name in lower case.
constexpr std::string_view option_prefix = "ep.inlayexecutionprovider.";

StringOptions options_of(const Api& api, const OrtSessionOptions* session) {
  const auto release = [&](OrtKeyValuePairs* pairs) { api.unchecked(ReleaseKeyValuePairs, pairs); };
  const std::unique_ptr<OrtKeyValuePairs, decltype(release)> entries(
      api.get(GetSessionOptionsConfigEntries, session), release);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  std::size_t count = 0;
  api.unchecked(GetKeyValuePairs, entries.get(), &keys, &values, &count);
  StringOptions options;
  for (std::size_t i = 0; i < count; ++i) {
    if (const std::string_view key = keys[i]; key.starts_with(option_prefix))
      options.emplace_back(key.substr(option_prefix.size()), values[i]);
  }
  // A key then overrides the object that holds it.
  std::ranges::sort(options);
  return options;
}

LogSink log_to(const Api& api, const OrtLogger* logger) {
  return [api, logger](LogLevel level, std::string_view message) {
    const OrtLoggingLevel severity = level == LogLevel::warning ? ORT_LOGGING_LEVEL_WARNING
                                     : level == LogLevel::info  ? ORT_LOGGING_LEVEL_INFO
                                                                : ORT_LOGGING_LEVEL_VERBOSE;
    // The file's name is wide text on Windows. This one is empty in either width.
    api(Logger_LogMessage, logger, severity, std::string(message).c_str(), L"", 0, provider_name);
  };
}

/// One for each session.
class Provider : public OrtEp {
 public:
  Provider(const Api& api, HostOptions options)
      : OrtEp{.ort_version_supported = api_version,
              .GetName = [](const OrtEp* /*self*/) { return provider_name; },
              .GetCapability = get_capability,
              .Compile = compile,
              .ReleaseNodeComputeInfos = release},
        api_(api),
        options_(std::move(options)),
        runtime_(unwrap(Runtime::create(options_.inlay))) {}

 private:
  static OrtStatus* get_capability(OrtEp* provider, const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
    const auto& self = static_cast<const Provider&>(*provider);
    return self.api_.to_status(attempt([&] {
      const OrtNodeFusionOptions fusion{api_version, true};
      for (const std::vector<const OrtNode*>& nodes : claim(self.api_, graph, self.options_))
        self.api_(EpGraphSupportInfo_AddNodesToFuse, support, nodes.data(), nodes.size(), &fusion);
    }));
  }

  static OrtStatus* compile(OrtEp* provider, const OrtGraph** graphs, const OrtNode** nodes,
                            std::size_t count, OrtNodeComputeInfo** compiled, OrtNode** /*contexts*/) {
    const auto& self = static_cast<const Provider&>(*provider);
    return self.api_.to_status(attempt([&] {
      for (std::size_t i = 0; i < count; ++i)
        compiled[i] = new FusedNode(self.api_, graphs[i], nodes[i], self.runtime_, self.options_.inlay);
    }));
  }

  static void release(OrtEp* /*provider*/, OrtNodeComputeInfo** compiled, std::size_t count) {
    for (OrtNodeComputeInfo* node : std::span(compiled, count)) delete static_cast<FusedNode*>(node);
  }

  const Api api_;
  const HostOptions options_;
  const Runtime runtime_;
};

class Factory : public OrtEpFactory {
 public:
  explicit Factory(const Api& api)
      : OrtEpFactory{
            .ort_version_supported = api_version,
            .GetName = [](const OrtEpFactory* /*self*/) { return provider_name; },
            .GetVendor = [](const OrtEpFactory* /*self*/) { return "Inlay"; },
            .GetSupportedDevices = get_devices,
            .CreateEp = create,
            .ReleaseEp = [](OrtEpFactory* /*self*/,
                            OrtEp* provider) { delete static_cast<Provider*>(provider); },
            .GetVendorId = [](const OrtEpFactory* /*self*/) { return std::uint32_t{0}; },
            .GetVersion = [](const OrtEpFactory* /*self*/) { return version(); },
            .CreateAllocator = [](OrtEpFactory* /*self*/, const OrtMemoryInfo* /*memory*/,
                                  const OrtKeyValuePairs* /*options*/,
                                  OrtAllocator** allocator) -> OrtStatus* {
              return *allocator = nullptr, nullptr;
            },
            .ReleaseAllocator = [](OrtEpFactory* /*self*/, OrtAllocator* /*allocator*/) {},
            .CreateDataTransfer = [](OrtEpFactory* /*self*/, OrtDataTransferImpl** transfer) -> OrtStatus* {
              return *transfer = nullptr, nullptr;
            },
            .IsStreamAware = [](const OrtEpFactory* /*self*/) { return false; }},
        api_(api) {}

 private:
  /// Only the CPU: tensors come and go in host memory, wherever the options have Inlay compute.
  static OrtStatus* get_devices(OrtEpFactory* factory, const OrtHardwareDevice* const* hardware,
                                std::size_t hardware_count, OrtEpDevice** devices, std::size_t most,
                                std::size_t* count) {
    const Api& api = static_cast<const Factory&>(*factory).api_;
    *count = 0;
    for (const OrtHardwareDevice* device : std::span(hardware, hardware_count)) {
      if (most == 0 || api.unchecked(HardwareDevice_Type, device) != OrtHardwareDeviceType_CPU) continue;
      OrtStatus* status = api.unchecked(CreateEpDevice, factory, device, nullptr, nullptr, devices);
      *count = status == nullptr ? 1 : 0;
      return status;
    }
    return nullptr;
  }

  static OrtStatus* create(OrtEpFactory* factory, const OrtHardwareDevice* const* /*devices*/,
                           const OrtKeyValuePairs* const* /*metadata*/, std::size_t /*count*/,
                           const OrtSessionOptions* session, const OrtLogger* logger, OrtEp** provider) {
    const Api& api = static_cast<const Factory&>(*factory).api_;
    return api.to_status(attempt([&] {
      HostOptions options = unwrap(read_options(options_of(api, session)));
      if (!options.fallback) {
        refuse(ErrorCode::invalid_option,
               {"option 'host.fallback' is for LiteRT; ONNX Runtime has the session "
                "entry 'session.disable_cpu_ep_fallback'"});
      }
      if (options.inlay.name.empty()) options.inlay.name = "onnxruntime";
      options.inlay.log = log_to(api, logger);
      *provider = new Provider(api, std::move(options));
    }));
  }

  const Api api_;
};

}  // namespace

INLAY_HOST_ENTRY OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                              const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                              std::size_t most, std::size_t* count) {
  const OrtApi* table = base->GetApi(api_version);
  // Even the first version can make a status.
  const Api api(table != nullptr ? table : base->GetApi(1));
  *count = 0;
  return api.to_status(attempt([&] {
    if (table == nullptr)
      unsupported("the provider needs ONNX Runtime 1.", api_version, " or later, not ",
                  base->GetVersionString());
    if (most != 0) factories[(*count)++] = new Factory(api);
  }));
}

INLAY_HOST_ENTRY OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}

}  // namespace inlay::detail::hosts::ort

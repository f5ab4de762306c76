#include "src/backends/plugin/delegate.hpp"

#include <inlay/detail/support/guarded.hpp>

#include "src/backends/plugin/graph.hpp"

namespace inlay::detail {
namespace {

std::string or_empty(const char* words) { return words != nullptr ? words : ""; }

/// Calls into a plug-in, one after another, with the same specs.
class Caller : private InlayCall {
 public:
  explicit Caller(CompileSpecs specs) : InlayCall{}, specs_(std::move(specs)) {
    for (const auto& [key, value] : specs_) {
      keys_.push_back(key.c_str());
      values_.push_back(value.c_str());
    }
    static_cast<InlayCall&>(*this) = {sizeof(InlayCall), keys_.size(), keys_.data(),
                                      values_.data(),    note_reason,  append};
  }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  template <class Function, class... Arguments>
  Status call(ErrorCode code, Function function, Arguments... arguments) {
    reason_.clear();
    const int outcome = function(this, arguments...);
    INLAY_TRY(std::exchange(own_failure_, {}));
    if (outcome == 0) return {};
    return inlay::fail(code, reason_.empty() ? text("the plug-in failed with the code ", outcome) : reason_);
  }

  std::vector<std::byte> blob;

 private:
  /// No exception may pass through the plug-in's frames.
  static bool attempt(InlayCall* call, FunctionRef<void(Caller&)> work) {
    Caller& caller = *static_cast<Caller*>(call);
    if (caller.own_failure_) caller.own_failure_ = guarded([&] { return work(caller), Status(); });
    return caller.own_failure_.ok();
  }

  static int note_reason(InlayCall* call, const char* reason) {
    attempt(call, [&](Caller& caller) { caller.reason_ = or_empty(reason); });
    return 1;
  }

  static int append(InlayCall* call, const void* bytes, std::size_t size) {
    const auto* first = static_cast<const std::byte*>(bytes);
    return attempt(call, [&](Caller& caller) { caller.blob.insert(caller.blob.end(), first, first + size); })
               ? 0
               : 1;
  }

  CompileSpecs specs_;
  std::vector<const char*> keys_;
  std::vector<const char*> values_;
  std::string reason_;
  Status own_failure_;
};

class PluginHandle final : public DelegateHandle {
 public:
  PluginHandle(const InlayPlugin& plugin, const CompileSpecs& specs) : plugin_(plugin), caller_(specs) {}
  ~PluginHandle() override {
    if (initialized_) plugin_.destroy(handle_);
  }

  Status initialize(std::span<const std::byte> blob) {
    INLAY_TRY(caller_.call(ErrorCode::device, plugin_.initialize, blob.data(), blob.size(), &handle_));
    initialized_ = true;
    return {};
  }

  Status execute(std::span<const AnyView> inputs, std::span<const AnyMutableView> outputs) override {
    tensors_.clear();
    list_.clear();
    for (const AnyView& x : inputs) tensors_.push_back(plugin_tensor(x.type, x.shape, x.data));
    for (const AnyMutableView& y : outputs) tensors_.push_back(plugin_tensor(y.type, y.shape, y.data));
    for (const InlayTensor& tensor : tensors_) list_.push_back(&tensor);
    return caller_.call(ErrorCode::device, plugin_.execute, handle_, list_.data(), inputs.size(),
                        list_.data() + inputs.size(), outputs.size());
  }

 private:
  const InlayPlugin& plugin_;
  Caller caller_;
  void* handle_ = nullptr;
  bool initialized_ = false;
  /// Kept, so that only the first run allocates.
  std::vector<InlayTensor> tensors_;
  std::vector<const InlayTensor*> list_;
};

class PluginDelegate final : public Delegate {
 public:
  explicit PluginDelegate(std::shared_ptr<const InlayPlugin> plugin) : plugin_(std::move(plugin)) {}

  std::string id() const override { return plugin_->id; }
  std::string version() const override { return or_empty(plugin_->version); }

  void check_options(Settings& settings) const override {
    for (const char* const* key = plugin_->option_keys; key != nullptr && *key != nullptr; ++key) {
      const Setting* setting = settings.find(*key);
      if (setting == nullptr || plugin_->check_option == nullptr) continue;
      if (const char* expected = plugin_->check_option(*key, setting_text(*setting).c_str()))
        settings.refuse(*key, expected);
    }
  }

  Capabilities capabilities() const override {
    Capabilities found;
    for (int type = 0; type < data_type_count; ++type) {
      if ((plugin_->types >> type & 1U) != 0) found.types.push_back(static_cast<DataType>(type));
    }
    return found;
  }

  DeviceInfo device() override {
    DeviceInfo info{.name = plugin_->device_name != nullptr ? plugin_->device_name : "plug-in"};
    if (!version().empty()) info.properties.emplace_back("version", version());
    const Status present = plugin_->available != nullptr
                               ? Caller({}).call(ErrorCode::unavailable, plugin_->available)
                               : Status();
    info.available = present.ok();
    if (!present) info.reason = present.error().message;
    return info;
  }

  Status supports(const Graph& graph, const Node& node, const CompileSpecs& specs) const override {
    PluginGraph shown(graph);
    return Caller(specs).call(ErrorCode::unsupported, plugin_->supports, shown.add(node));
  }

  Result<std::vector<std::byte>> compile(const Graph& region, const CompileSpecs& specs) override {
    PluginGraph shown(region);
    for (const Node& node : region.nodes) shown.add(node);
    const InlayRegion whole = shown.region();
    Caller caller(specs);
    INLAY_TRY(caller.call(ErrorCode::device, plugin_->compile, &whole));
    return std::move(caller.blob);
  }

  Result<std::unique_ptr<DelegateHandle>> initialize(std::span<const std::byte> blob,
                                                     const CompileSpecs& specs) override {
    auto handle = std::make_unique<PluginHandle>(*plugin_, specs);
    INLAY_TRY(handle->initialize(blob));
    return handle;
  }

 private:
  std::shared_ptr<const InlayPlugin> plugin_;
};

}  // namespace

std::shared_ptr<Delegate> make_plugin_delegate(std::shared_ptr<const InlayPlugin> plugin) {
  return std::make_shared<PluginDelegate>(std::move(plugin));
}

}  // namespace inlay::detail

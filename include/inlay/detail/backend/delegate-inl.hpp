#pragma once

#include <algorithm>
#include <mutex>

#include <inlay/backend/delegate.hpp>
#include <inlay/detail/backend/reference.hpp>
#include <inlay/detail/backend/region_graph.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/digest.hpp>

namespace inlay {

namespace detail {

inline CompileSpecs specs_of(const Settings& settings, const std::string& id) {
  CompileSpecs specs = {{"precision", text(precision_names[static_cast<int>(settings.precision())])},
                        {"fast_math", settings.fast_math() ? "true" : "false"}};
  for (const auto& [name, setting] : settings.options().settings) {
    if (!name.starts_with(id + '.')) continue;
    const std::string key = name.substr(id.size() + 1);
    if (key != "precision" && key != "fast_math" && key != "exclude" && !key.starts_with("cost."))
      specs.emplace_back(key, setting_text(setting));
  }
  std::sort(specs.begin(), specs.end());
  return specs;
}

class DelegateKernel final : public Kernel {
 public:
  explicit DelegateKernel(std::unique_ptr<DelegateHandle> handle) : handle_(std::move(handle)) {}

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    return std::make_unique<Call>(*this, context);
  }

 private:
  class Call final : public Step {
   public:
    Call(const DelegateKernel& kernel, const PlanContext& context) : kernel_(kernel) {
      for (const Argument& input : context.inputs) inputs_.emplace_back(input.type, input.shape, nullptr);
      for (const Argument& output : context.outputs)
        outputs_.emplace_back(output.type, output.shape, nullptr);
      algorithm = "delegate";
    }

    Status run(const StepBuffers& buffers) override {
      for (std::size_t i = 0; i < inputs_.size(); ++i) inputs_[i].data = buffers.inputs[i].host();
      for (std::size_t i = 0; i < outputs_.size(); ++i) outputs_[i].data = buffers.outputs[i].host();
      const std::scoped_lock lock(kernel_.mutex_);
      return kernel_.handle_->execute(inputs_, outputs_);
    }

   private:
    const DelegateKernel& kernel_;
    std::vector<AnyView> inputs_;
    std::vector<AnyMutableView> outputs_;
  };

  std::unique_ptr<DelegateHandle> handle_;
  mutable std::mutex mutex_;
};

class DelegateTarget final : public Target {
 public:
  DelegateTarget(Delegate& delegate, CompileSpecs specs, Store* store)
      : delegate_(delegate), specs_(std::move(specs)), store_(delegate.version().empty() ? nullptr : store) {}

  Status supports(const Graph& graph, const Node& node) const override {
    RegionGraph parts(graph);
    parts.add(node);
    for (const Node& part : parts.graph.nodes) INLAY_TRY(delegate_.supports(parts.graph, part, specs_));
    return {};
  }

  /// One unit for each run of nodes between the reshapes that the delegate declines, which stay views.
  Result<std::vector<Unit>> prepare(Region& region) override {
    const Graph& graph = region.graph();
    const auto reshapes = [&](NodeId id) { return graph.nodes[id].op.kind() == OpKind::reshape; };
    std::vector<std::vector<NodeId>> runs(1);
    for (const NodeId id : region.nodes()) {
      if (!reshapes(id) || (!runs.back().empty() && supports(graph, graph.nodes[id]))) {
        runs.back().push_back(id);
      } else if (!runs.back().empty()) {
        runs.emplace_back();
      }
    }
    std::vector<Unit> units;
    for (std::vector<NodeId>& run : runs) {
      while (!run.empty() && reshapes(run.back())) run.pop_back();
      if (run.empty()) continue;
      INLAY_ASSIGN(units.emplace_back(), unit_of(region, run));
    }
    return units;
  }

  std::string fingerprint() const override { return delegate_.version(); }
  Capabilities capabilities() const override { return delegate_.capabilities(); }

 private:
  Result<Unit> unit_of(const Region& region, const std::vector<NodeId>& nodes) {
    const Graph& graph = region.graph();
    // The planner makes a lone Transpose, Slice or Expand a view or a copy, with nothing to compile.
    if (const Node& first = graph.nodes[nodes[0]]; nodes.size() == 1 && first.op.kind() == OpKind::strided)
      return Unit{nodes, {first.inputs[0]}, first.outputs, make_plain_kernel(first)};

    Unit unit{nodes};
    RegionGraph own(graph);
    own.graph.dimension_names = graph.dimension_names;
    const auto is_later = [&](NodeId reader) { return reader > nodes.back(); };
    for (const NodeId id : nodes) {
      own.add(graph.nodes[id]);
      for (const ValueId output : graph.nodes[id].outputs) {
        const std::span<const NodeId> readers = region.index().readers(output);
        if (!region.escapes(output) && std::none_of(readers.begin(), readers.end(), is_later)) continue;
        own.expose(output);
        unit.outputs.push_back(output);
      }
    }
    unit.inputs = own.inputs;
    INLAY_ASSIGN(std::unique_ptr<DelegateHandle> handle, handle_for(own.graph));
    if (!handle) return fail(ErrorCode::internal, "the delegate gave no handle");
    unit.kernel = std::make_unique<DelegateKernel>(std::move(handle));
    return unit;
  }

  /// The store belongs to one graph, so a region's place and listing name it without reading its weights.
  std::string key_of(const Graph& region) {
    std::string listing = to_string(region);
    for (const auto& [key, value] : specs_) listing += text(key, '=', value, '\n');
    return text("region ", regions_++, ' ', digest_of(listing));
  }

  Result<std::unique_ptr<DelegateHandle>> handle_for(const Graph& region) {
    const std::string key = store_ != nullptr ? key_of(region) : std::string();
    if (const auto kept = store_ != nullptr ? store_->find(key) : std::nullopt) {
      // A blob that the delegate no longer accepts is compiled again.
      if (auto handle = delegate_.initialize(kept->bytes, specs_)) return handle;
    }
    INLAY_ASSIGN(const std::vector<std::byte> blob, delegate_.compile(region, specs_));
    Result<std::unique_ptr<DelegateHandle>> handle = delegate_.initialize(blob, specs_);
    if (handle && store_ != nullptr) store_->keep(key, blob);
    return handle;
  }

  Delegate& delegate_;
  CompileSpecs specs_;
  Store* store_;
  int regions_ = 0;
};

class DelegateBackend final : public Backend {
 public:
  explicit DelegateBackend(std::shared_ptr<Delegate> delegate) : delegate_(std::move(delegate)) {}

  std::string id() const override { return delegate_->id(); }
  void check_options(Settings& settings) const override { delegate_->check_options(settings); }

  std::vector<DeviceInfo> devices() override {
    DeviceInfo device = delegate_->device();
    device.backend = id();
    return {device};
  }

  Result<std::unique_ptr<Target>> open(Settings& settings) override {
    if (const DeviceInfo device = delegate_->device(); !device.available)
      return fail(ErrorCode::unavailable, device.reason);
    return std::make_unique<DelegateTarget>(*delegate_, specs_of(settings, id()), settings.store());
  }

 private:
  std::shared_ptr<Delegate> delegate_;
};

}  // namespace detail

INLAY_INLINE std::shared_ptr<Backend> make_backend(std::shared_ptr<Delegate> delegate) {
  return delegate ? std::make_shared<detail::DelegateBackend>(std::move(delegate)) : nullptr;
}

}  // namespace inlay

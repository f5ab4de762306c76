#pragma once

#include <inlay/detail/backend/reference.hpp>
#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

class ReferenceCopyStep final : public Step {
 public:
  explicit ReferenceCopyStep(const Argument& source)
      : layout_{source.shape, source.strides}, element_size_(size_of(source.type)) {}

  Status run(const StepBuffers& buffers) override {
    copy_strided(buffers.inputs[0].host(), layout_, element_size_, buffers.outputs[0].host());
    return {};
  }

 private:
  Layout layout_;
  std::size_t element_size_;
};

class ReferenceStep final : public Step {
 public:
  ReferenceStep(const Node& node, const PlanContext& context) : node_(node), inputs_(node.inputs.size()) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (node.inputs[i] == no_value) {
        present_.push_back(nullptr);
        continue;
      }
      const TensorInfo& input = context[node.inputs[i]];
      inputs_[i] = {input.type, input.shape, input.quantization};
      present_.push_back(&inputs_[i]);
    }
    for (const ValueId id : node.outputs) {
      outputs_.emplace_back(context[id].type, context[id].shape, nullptr);
      owned_quantizations_.push_back(context[id].quantization);
      quantizations_.push_back(context[id].quantization.get());
    }
  }

  Status run(const StepBuffers& buffers) override {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (present_[i] != nullptr) inputs_[i].data = {std::shared_ptr<void>(), buffers.inputs[i].host()};
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) outputs_[i].data = buffers.outputs[i].host();
    const auto planned = [](int, const Shape&) -> Result<void*> {
      return fail(ErrorCode::internal, "the outputs of a planned step cannot change size");
    };
    return evaluate(node_.op, present_, {outputs_, quantizations_, planned});
  }

 private:
  const Node& node_;
  std::vector<TensorInfo> inputs_;
  std::vector<const TensorInfo*> present_;
  std::vector<AnyMutableView> outputs_;
  std::vector<std::shared_ptr<const Quantization>> owned_quantizations_;
  std::vector<const Quantization*> quantizations_;
};

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(const Node& node) : node_(node) {}

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    if (node_.op.kind() == OpKind::strided) return std::make_unique<ReferenceCopyStep>(context.inputs[0]);
    return std::make_unique<ReferenceStep>(node_, context);
  }

 private:
  const Node& node_;
};

INLAY_INLINE std::unique_ptr<Kernel> make_plain_kernel(const Node& node) {
  return std::make_unique<ReferenceKernel>(node);
}

class ReferenceTarget final : public Target {
 public:
  Status supports(const Graph& /*graph*/, const Node& /*node*/) const override { return {}; }
  DynamicKernel dynamic_kernel(const Graph& /*graph*/, const Node& /*node*/) const override {
    return
        [](const Op& op, OpInputs inputs, const OpOutputs& outputs, FunctionRef<Result<void*>(std::size_t)>) {
          std::vector<const TensorInfo*> present(inputs.size());
          for (int i = 0; i < inputs.size(); ++i) present[i] = inputs.has(i) ? &inputs[i] : nullptr;
          return evaluate(op, present, outputs);
        };
  }

  Result<std::vector<Unit>> prepare(Region& region) override {
    std::vector<Unit> units;
    for (const NodeId id : region.nodes()) {
      const Node& node = region.graph().nodes[id];
      if (node.op.kind() == OpKind::reshape) continue;
      units.push_back({{id}, node.inputs, node.outputs, make_plain_kernel(node)});
      if (node.op.kind() == OpKind::strided) units.back().inputs.resize(1);
    }
    return units;
  }
};

class ReferenceBackend final : public Backend {
 public:
  std::string id() const override { return std::string(reference_id); }
  std::vector<DeviceInfo> devices() override {
    return {{.backend = id(), .name = "plain loops on the calling thread"}};
  }
  Result<std::unique_ptr<Target>> open(Settings& /*settings*/) override {
    return std::make_unique<ReferenceTarget>();
  }
};

INLAY_INLINE std::shared_ptr<Backend> make_reference_backend() {
  return std::make_shared<ReferenceBackend>();
}

}  // namespace inlay::detail

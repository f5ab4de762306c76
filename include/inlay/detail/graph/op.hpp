#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <inlay/detail/graph/fields.hpp>
#include <inlay/detail/graph/value.hpp>
#include <inlay/detail/support/function_ref.hpp>
#include <inlay/detail/tensor/layout.hpp>
#include <inlay/result.hpp>

namespace inlay {

enum class OpKind : std::uint8_t {
  compute,
  product,  ///< Computes, and is too costly to evaluate while planning.
  reshape,  ///< Output 0 is the bytes of input 0, so it never runs.
  strided,  ///< Output 0 is input 0 under other strides: has `view` in place of `run`.
  shape,    ///< Reads only the shape of its input.
  dynamic,  ///< The shapes of its outputs are known only once it has run.
  control,  ///< Runs subgraphs; the runtime executes it.
};

/// How an operator treats quantised and 16-bit float tensors.
enum class Numbers : std::uint8_t {
  real,    ///< Its rule and kernel see them as f32; its outputs are then rounded to their declared form.
  moved,   ///< Elements pass through unread, and output 0 is quantised like input 0.
  stored,  ///< Its rule and kernel see them as they are stored.
};

struct OpTraits {
  std::string_view name;  ///< Unique, and stored in files.
  OpKind kind = OpKind::compute;
  Numbers numbers = Numbers::real;
  /// The first `min_inputs` inputs must be present; those up to `max_inputs` may be absent.
  int min_inputs = 1;
  int max_inputs = 1;
  int max_outputs = 1;
  /// Bit i is set if the output shapes, or a back end's plan, depend on the elements of input i. The planner
  /// works those elements out before the run.
  std::uint32_t shape_inputs = 0;
};

/// For `max_inputs` and `max_outputs`.
inline constexpr int any_count = 1 << 20;

/// A node's inputs, in order.
class OpInputs {
 public:
  OpInputs(std::span<const TensorInfo* const> inputs) : inputs_(inputs) {}

  int size() const { return static_cast<int>(inputs_.size()); }
  bool has(int index) const { return index < size() && inputs_[index] != nullptr; }
  const TensorInfo& operator[](int index) const { return *inputs_[index]; }

 private:
  std::span<const TensorInfo* const> inputs_;
};

/// Where a plain kernel writes.
struct OpOutputs {
  /// Dense tensors with the shapes that the rule gave. A `dynamic` operator's start without data.
  std::span<const AnyMutableView> tensors;
  /// Each output's quantisation, or null.
  std::span<const Quantization* const> quantizations;
  /// For `dynamic` operators: gives output `index` its shape, and returns its memory.
  FunctionRef<Result<void*>(int index, const Shape& shape)> allocate;

  int size() const { return static_cast<int>(tensors.size()); }
  const AnyMutableView& operator[](int index) const { return tensors[index]; }
};

/// Any operator. An operator is a struct of attributes with:
///
///     static constexpr OpTraits traits;
///     void fields(FieldVisitor&);                           // Lists the attributes, if there are any.
///     Status infer(OpInputs, std::span<TensorInfo>) const;  // Checks the inputs, and types the outputs.
///     Status run(OpInputs, const OpOutputs&) const;         // The plain kernel.
///
/// and, where they apply:
///
///     Layout view(OpInputs, const Layout&, const Shape& output) const;  // For `run`, if it is `strided`.
///     std::string_view label() const;                                   // The ONNX name, if another.
///     double operations(OpInputs, const Shape& output) const;           // Arithmetic, for profiles.
///
/// `infer` runs when a node is added, with whatever is known then (dimensions, or even ranks, may be
/// missing), and again for each plan with everything known. `run` may assume what `infer` has checked.
class Op {
 public:
  template <class Definition>
    requires requires { Definition::traits; }
  Op(Definition definition)
      : Op(std::unique_ptr<const Interface>(new Holder<Definition>(std::move(definition)))) {}

  const OpTraits& traits() const { return *held_->traits; }
  OpKind kind() const { return traits().kind; }
  std::string_view label() const { return held_->label(); }

  /// The attributes, or null if this is another operator.
  template <class Definition>
  const Definition* as() const {
    if (traits().name != Definition::traits.name) return nullptr;
    return static_cast<const Definition*>(held_->attributes);
  }
  template <class Definition>
  bool is() const {
    return as<Definition>() != nullptr;
  }

  /// Shows `visitor` a copy of each attribute, and returns the operator with whatever it changed.
  Op visit(FieldVisitor& visitor) const { return held_->visit(visitor); }

  /// The definition's own members. Graph code calls them through `infer_outputs` and `evaluate`, which
  /// apply the traits.
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const { return held_->infer(inputs, outputs); }
  Status run(OpInputs inputs, const OpOutputs& outputs) const { return held_->run(inputs, outputs); }
  Layout view(OpInputs inputs, const Layout& source, const Shape& output) const {
    return held_->view(inputs, source, output);
  }
  double operations(OpInputs inputs, const Shape& output) const { return held_->operations(inputs, output); }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual std::string_view label() const = 0;
    virtual Op visit(FieldVisitor& visitor) const = 0;
    virtual Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const = 0;
    virtual Status run(OpInputs inputs, const OpOutputs& outputs) const = 0;
    virtual Layout view(OpInputs inputs, const Layout& source, const Shape& output) const = 0;
    virtual double operations(OpInputs inputs, const Shape& output) const = 0;

    const OpTraits* traits = nullptr;
    const void* attributes = nullptr;
  };

  template <class Definition>
  struct Holder final : Interface {
    explicit Holder(Definition given) : definition(std::move(given)) {
      traits = &Definition::traits;
      attributes = &definition;
    }
    std::string_view label() const override {
      if constexpr (requires { definition.label(); }) return definition.label();
      return Definition::traits.name;
    }
    Op visit(FieldVisitor& visitor) const override {
      Definition copy = definition;
      if constexpr (!std::is_empty_v<Definition>) copy.fields(visitor);
      return copy;
    }
    Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const override {
      return definition.infer(inputs, outputs);
    }
    Status run(OpInputs inputs, const OpOutputs& outputs) const override {
      if constexpr (requires { definition.run(inputs, outputs); }) return definition.run(inputs, outputs);
      return detail::make_failure(ErrorCode::internal, {"the operator has no kernel of its own"});
    }
    Layout view(OpInputs inputs, const Layout& source, const Shape& output) const override {
      if constexpr (Definition::traits.kind == OpKind::strided)
        return definition.view(inputs, source, output);
      return source;
    }
    double operations(OpInputs inputs, const Shape& output) const override {
      if constexpr (requires { definition.operations(inputs, output); })
        return definition.operations(inputs, output);
      return static_cast<double>(output.count());
    }

    Definition definition;
  };

  /// `make_shared` would compile a control block for each operator.
  explicit Op(std::unique_ptr<const Interface> held) : held_(std::move(held)) {}

  std::shared_ptr<const Interface> held_;
};

/// The name and attributes, as "Conv(groups=1, ...)". Equal text means equal operators, subgraphs aside.
std::string to_string(const Op& op);

}  // namespace inlay

#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <inlay/result.hpp>
#include <inlay/runtime/model_info.hpp>
#include <inlay/runtime/runner.hpp>
#include <inlay/tensor/tensor.hpp>

namespace inlay {

namespace detail {
class ModelState;
}

struct NamedInput {
  std::string name;
  AnyView tensor;
};

/// A loaded model. It is immutable: share it, or its copies, between threads. It keeps its runtime alive.
class Model {
 public:
  const ModelInfo& info() const;
  const std::vector<PortInfo>& inputs() const { return info().inputs; }
  const std::vector<PortInfo>& outputs() const { return info().outputs; }

  /// Runs once from the model's initial state. The outputs are in the order of outputs().
  Result<std::vector<AnyTensor>> run(const std::vector<NamedInput>& inputs) const;

  Result<Runner> runner() const;

 private:
  friend class Runtime;
  explicit Model(std::shared_ptr<detail::ModelState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::ModelState> state_;
};

}  // namespace inlay

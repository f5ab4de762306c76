#pragma once

#include <span>
#include <vector>

#include <inlay/detail/binding/bindings.hpp>
#include <inlay/detail/binding/randomness.hpp>

namespace inlay::detail {

/// What a runner carries from run to run: the state that options declare, and the model's own variables. Each
/// lives in the binding of its input.
class CarriedState {
 public:
  /// All outlive it.
  CarriedState(const ModelInfo& info, const std::unique_ptr<Execution>& execution, Bindings& bindings,
               RandomDraws& draws);

  Status reset();
  Result<std::vector<StateValue>> save(const Allocator& allocator);
  Status restore(std::span<const StateValue> values);
  /// Sets the declared state of this name, and gives false if there is none.
  Result<bool> start_from(std::string_view name, const AnyView& tensor);

  /// After the program has run: whether its results may become the state, and making them so.
  Status check_next() const;
  Status advance();

 private:
  /// As positions among the graph's inputs and outputs.
  struct Carried {
    std::size_t input;
    std::size_t output;
    /// Null for a variable.
    const StateInfo* declared;
  };

  std::size_t count() const;
  Carried carried(std::size_t index) const;
  Status check(const Carried& state, DataType type, const Shape& shape, ErrorCode too_large) const;
  Status set(const Carried& state, const AnyView& tensor);
  Status set_to_zero(const Carried& state);

  const ModelInfo& info_;
  const std::unique_ptr<Execution>& execution_;
  Bindings& bindings_;
  RandomDraws& draws_;
};

}  // namespace inlay::detail

#pragma once

#include <memory>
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

  /// From now on, the state that both have under one name is one. It must not be shared yet.
  Status share_with(CarriedState& sibling);
  /// Brings shared state into the bindings before a run, and takes it out again.
  Status take_turn();
  Status end_turn();

 private:
  struct Shared;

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
  Status join(const std::shared_ptr<Shared>& shared);

  const ModelInfo& info_;
  const std::unique_ptr<Execution>& execution_;
  Bindings& bindings_;
  RandomDraws& draws_;
  /// Null unless the state is shared; then each has a place among its values.
  std::shared_ptr<Shared> shared_;
  std::vector<std::size_t> places_;
};

}  // namespace inlay::detail

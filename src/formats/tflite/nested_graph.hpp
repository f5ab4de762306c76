#pragma once

#include <memory>
#include <vector>

#include "src/formats/formulas/term.hpp"

namespace inlay::detail::tflite {

/// A branch or a loop's body while it is built. Terms point into it, so it stays where it is.
class NestedGraph {
 public:
  NestedGraph() = default;
  NestedGraph(const NestedGraph&) = delete;
  NestedGraph& operator=(const NestedGraph&) = delete;

  GraphBuilder& builder() { return builder_; }
  /// A new input. Dimensions that are not numbers become unknown.
  Term input(const StoredAs& form, Shape shape);
  /// A value of the parent, as seen from inside: a constant stays one, and anything else becomes an argument.
  /// An absent term stays absent.
  Term capture(const Term& outer);
  /// The parent's values for the inputs that capture() has added, in order.
  const std::vector<Term>& arguments() const { return arguments_; }

  std::shared_ptr<const Graph> finish(const std::vector<Term>& outputs);

 private:
  GraphBuilder builder_;
  std::vector<Term> arguments_;
};

/// The body of a Loop. All carried values are declared before anything is captured.
class LoopBody : public NestedGraph {
 public:
  LoopBody();

  Term trip() const { return trip_; }
  /// A value that starts as `initial`, as the body finds it.
  Term carry(const Term& initial, const Shape& shape);
  Term carry(const Term& initial) { return carry(initial, initial.shape()); }

  struct Control {
    Term trips;  ///< In the parent; absent for no bound.
    Term first;  ///< In the parent: whether to start.
    Term again;  ///< In the body: whether to go on.
  };
  /// `results` holds the next value of each that is carried, then those to stack. Gives the Loop's outputs.
  std::vector<Term> close(const Control& control, std::vector<Term> results);

 private:
  Term trip_;
  Term condition_;
  std::vector<Term> initial_;
};

}  // namespace inlay::detail::tflite

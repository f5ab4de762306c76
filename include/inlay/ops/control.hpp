#pragma once

#include <inlay/detail/graph/graph.hpp>

// A subgraph takes what it needs of its parent as inputs; constants are simply added to it again, sharing
// data.

namespace inlay::op {

/// (condition, arguments...). Both branches take all the arguments, and give outputs of the same types.
struct If {
  static constexpr OpTraits traits{.name = "If",
                                   .kind = OpKind::control,
                                   .numbers = Numbers::stored,
                                   .max_inputs = any_count,
                                   .max_outputs = any_count};
  std::shared_ptr<const Graph> then_branch;
  std::shared_ptr<const Graph> else_branch;

  void fields(FieldVisitor& visit) {
    visit("then", then_branch);
    visit("else", else_branch);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
};

/// (int64 most trips?, condition?, carried values..., arguments...) -> (carried values..., stacked values...)
///
/// The body maps (int64 scalar trip number, boolean scalar condition, carried values..., arguments...) to
/// (condition, carried values..., values to stack along a new first axis...). Carried values may change
/// shape. Without a condition input, the body's condition is still obeyed. The last `joined` values are
/// concatenated along their own first axis instead, which may differ from trip to trip.
struct Loop {
  static constexpr OpTraits traits{.name = "Loop",
                                   .kind = OpKind::control,
                                   .numbers = Numbers::stored,
                                   .min_inputs = 0,
                                   .max_inputs = any_count,
                                   .max_outputs = any_count};
  std::shared_ptr<const Graph> body;
  std::int64_t carried = 0;
  std::int64_t joined = 0;

  void fields(FieldVisitor& visit) {
    visit("body", body);
    visit("carried", carried);
    visit("joined", joined);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
};

/// (condition, values...) -> (values...). Fails the run with `message` unless the condition holds.
struct Assert {
  static constexpr OpTraits traits{.name = "Assert",
                                   .kind = OpKind::control,
                                   .numbers = Numbers::stored,
                                   .max_inputs = any_count,
                                   .max_outputs = any_count};
  std::string message;

  void fields(FieldVisitor& visit) { visit("message", message); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
};

}  // namespace inlay::op

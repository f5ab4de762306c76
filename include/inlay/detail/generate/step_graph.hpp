#pragma once

#include <string_view>

#include <inlay/detail/graph/imported_model.hpp>
#include <inlay/detail/passes/rewrite.hpp>

// A step graph is a decoder in the form that a generator runs, whatever exported it:
//
//     inputs   context..., tokens, starts, past, goal, last, carried...
//     outputs  logits [batch, 1, vocabulary] as f32, carried..., and on a GPU likeliest
//
// The context is what the application gives, and the nodes that depend on nothing else come first. A carried
// tensor is a cache, whose output may be given its input's memory, or else a state of any other kind.

namespace inlay::detail {

/// Counted from the first input after the context. All are int64.
enum StepInput : std::uint8_t {
  step_tokens,  ///< [batch, count]
  step_starts,  ///< [batch]: how many tokens each row has seen.
  step_past,    ///< [1]: the same for all rows. Unread if they may differ.
  step_goal,    ///< [1]: the length at the end of the prompt that this step is a chunk of.
  step_last,    ///< [1]: which token's logits are wanted.
  step_inputs
};

inline constexpr const char* step_input_names[step_inputs] = {"step:tokens", "step:starts", "step:past",
                                                              "step:goal", "step:last"};
/// The names of the dimensions that ports share.
inline constexpr std::string_view batch_name = "step:batch";
inline constexpr std::string_view count_name = "step:count";
/// The last output, if it has it: each row's likeliest token, or -1 if the logits have a NaN or allow none.
inline constexpr std::string_view likeliest_name = "step:likeliest";
/// Starts the names of a cache's ports.
inline constexpr std::string_view cache_prefix = "cache:";
/// The key of the metadata that says how many positions the model has, if that is known.
inline constexpr std::string_view max_length_key = "generation.max_length";

/// How many inputs of a step graph are context.
inline std::size_t context_inputs_of(const Graph& step) {
  std::size_t count = 0;
  while (count < step.inputs.size() && step.inputs[count].name != step_input_names[step_tokens]) ++count;
  return count;
}

struct StepForm {
  bool half_cache = false;
  bool finds_likeliest = false;
};

/// Takes the place of `rewrite`. Fails if the model is no decoder.
Status rewrite_as_step(ImportedModel& model, const RewriteOptions& options, StepForm form);

}  // namespace inlay::detail

#pragma once

#include <algorithm>
#include <cctype>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/api/model_info.hpp>
#include <inlay/result.hpp>

// Tells what each input and output of a decoder is for, from the names that exporters use.

namespace inlay::detail {

enum class InputRole : std::uint8_t {
  context,       ///< Given by the application, and the same at every step: an encoder's output.
  tokens,        ///< [batch, count]
  padding_mask,  ///< [batch, past + count] of ones.
  causal_mask,   ///< [batch, 1, count, capacity]: floats to add to the scores, or else which keys are seen.
  positions,     ///< [.., batch, count]
  shared_positions,  ///< [count]
  past_length,
  total_length,
  zeros,
  branch,        ///< Whether a merged decoder takes its branch with a past.
  past,          ///< What an output gave at the last step.
  context_past,  ///< What an output gave at the first step: cross-attention's keys and values.
};

inline constexpr std::size_t no_port = static_cast<std::size_t>(-1);

struct DecoderPorts {
  /// By input.
  std::vector<InputRole> roles;
  /// By input: the output that feeds it, or `no_port`.
  std::vector<std::size_t> presents;
  std::size_t logits = no_port;

  std::size_t find(InputRole role) const {
    const auto found = std::find(roles.begin(), roles.end(), role);
    return found == roles.end() ? no_port : static_cast<std::size_t>(found - roles.begin());
  }
};

inline bool mentions(std::string_view name, std::string_view part) { return name.find(part) != name.npos; }

/// A name without the words that tell a past from its present: "past_key_values.0.key" gives "0.key.".
inline std::string timeless(std::string name) {
  constexpr std::string_view tenses[] = {"past", "present", "new", "next",  "updated",
                                         "prev", "in",      "out", "input", "output"};
  if (const std::size_t at = name.find("key_values"); at != name.npos) name.erase(at, 10);
  std::string kept;
  for (auto word = name.begin(); word != name.end();) {
    const auto end = std::find_if(word, name.end(), [](unsigned char c) { return std::isalnum(c) == 0; });
    const std::string_view letters(word, end);
    if (!letters.empty() && std::find(std::begin(tenses), std::end(tenses), letters) == std::end(tenses))
      kept.append(letters) += '.';
    word = end == name.end() ? end : end + 1;
  }
  return kept;
}

inline InputRole role_by_name(const PortInfo& port) {
  using enum InputRole;
  // clang-format off
  constexpr std::pair<std::string_view, InputRole> of_integers[] = {
      {"use_cache", branch},        {"position_ids", positions},     {"cache_position", shared_positions},
      {"positions", positions},     {"input_pos", shared_positions}, {"past_seq", past_length},
      {"write_ind", past_length},   {"start_pos", past_length},      {"total_seq", total_length},
      {"nonpad", total_length},     {"logits_to_keep", zeros},       {"token_type", zeros},
      {"input_ids", tokens},        {"token", tokens}};
  // clang-format on
  if (mentions(port.name, "encoder") || mentions(port.name, "cross")) return context;
  if (mentions(port.name, "mask")) {
    // Another matrix of floats could as well be added to the scores.
    const bool pads = port.shape.rank() == 2 && (!is_float(port.type) || port.name == "attention_mask");
    return pads ? padding_mask : port.shape.rank() == 4 ? causal_mask : context;
  }
  for (const auto& [part, role] : of_integers) {
    if (!is_float(port.type) && mentions(port.name, part)) return role;
  }
  return context;
}

template <class... Pieces>
Status no_decoder(const Pieces&... why) {
  return fail(ErrorCode::invalid_argument, "the model is no decoder: ", why...);
}

/// A generator can make one causal mask. Any other would hide keys by a rule that only the application knows.
inline Status check_masks(const std::vector<PortInfo>& inputs, const DecoderPorts& ports) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (ports.roles[i] != InputRole::causal_mask) continue;
    const std::string& name = inputs[i].name;
    if (i != ports.find(InputRole::causal_mask) || mentions(name, "local") || mentions(name, "sliding") ||
        mentions(name, "window")) {
      return fail(ErrorCode::unsupported, "the model does not say which keys its input '", name,
                  "' hides; export it with its sliding window built in");
    }
    if (inputs[i].quantization)
      return fail(ErrorCode::unsupported, "cannot generate with the quantised mask '", name, '\'');
  }
  return {};
}

/// `extends` is empty, or has by input the output that is known to be made from it, or `no_port`.
inline Result<DecoderPorts> find_decoder_ports(const std::vector<PortInfo>& inputs,
                                               const std::vector<PortInfo>& outputs,
                                               std::vector<std::size_t> extends = {},
                                               bool has_variables = false) {
  using enum InputRole;
  DecoderPorts ports{{}, std::move(extends)};
  ports.presents.resize(inputs.size(), no_port);
  std::map<std::string, std::size_t> by_name;
  for (std::size_t i = 0; i < outputs.size(); ++i) by_name.emplace(timeless(outputs[i].name), i);
  by_name.erase("");
  std::vector<char> feeds(outputs.size());
  std::size_t first_matrix = no_port;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const PortInfo& input = inputs[i];
    const bool of_encoder = mentions(input.name, "encoder") || mentions(input.name, "cross");
    std::size_t& present = ports.presents[i];
    InputRole& role = ports.roles.emplace_back(role_by_name(input));
    if (const auto named = by_name.find(timeless(input.name)); named != by_name.end())
      present = named->second;
    if (present != no_port &&
        (role != context || !input.shape.has_rank() || std::exchange(feeds[present], 1) != 0))
      present = no_port;
    if (present != no_port) role = of_encoder ? context_past : past;
    if (role == context && !of_encoder && is_integer(input.type) && input.shape.rank() == 2)
      first_matrix = std::min(first_matrix, i);
  }
  if (first_matrix != no_port && ports.find(tokens) == no_port) ports.roles[first_matrix] = tokens;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (feeds[i] != 0 || (!is_float(outputs[i].type) && !outputs[i].quantization)) continue;
    if (ports.logits == no_port || outputs[i].name == "logits") ports.logits = i;
  }
  if (std::count(ports.roles.begin(), ports.roles.end(), tokens) != 1 ||
      inputs[ports.find(tokens)].shape.rank() != 2)
    return no_decoder("it needs one input of token ids, [batch, tokens], such as 'input_ids'");
  if (ports.find(past) == no_port && !has_variables) {
    return no_decoder(
        "no output feeds an input, as 'present.0.key' does 'past_key_values.0.key'; "
        "export it with its cache");
  }
  if (ports.logits == no_port) return no_decoder("it gives no logits");
  INLAY_TRY(check_masks(inputs, ports));
  if (ports.find(context_past) != no_port && ports.find(branch) == no_port) {
    // With nothing to compute them, they are the application's to give.
    std::replace(ports.roles.begin(), ports.roles.end(), context_past, context);
  }
  return ports;
}

}  // namespace inlay::detail

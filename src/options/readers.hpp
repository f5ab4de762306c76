#pragma once

#include <nlohmann/json.hpp>

#include <inlay/detail/support/suggestion.hpp>

#include "src/options/declarations.hpp"

// From a JSON value to a field of Options.

namespace inlay::detail::options {

inline Status wrong(const std::string& key, std::string_view expected, const Json& value) {
  constexpr std::size_t most_shown = 60;
  const std::string shown = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return fail(ErrorCode::invalid_option, "option '", key, "' must be ", expected, ", not ",
              shown.substr(0, most_shown), shown.size() > most_shown ? "..." : "");
}

inline Status read(const std::string& key, const Json& value, bool& field) {
  if (!value.is_boolean()) return wrong(key, "true or false", value);
  field = value.get<bool>();
  return {};
}

inline Status read(const std::string& key, const Json& value, Trust& field) {
  bool trusted = false;
  INLAY_TRY(read(key, value, trusted));
  field = trusted;
  return {};
}

inline Status read(const std::string& key, const Json& value, std::string& field) {
  if (!value.is_string()) return wrong(key, "a string", value);
  field = value.get<std::string>();
  return {};
}

inline Status read(const std::string& key, const Json& value, std::vector<std::string>& field) {
  const auto is_string = [](const Json& item) { return item.is_string(); };
  if (!value.is_array() || !std::all_of(value.begin(), value.end(), is_string))
    return wrong(key, "a list of strings", value);
  field.clear();
  for (const Json& item : value) field.push_back(item.get<std::string>());
  return {};
}

inline bool is_whole(const Json& value, double least, double most) {
  const double number = value.is_number() ? value.get<double>() : -1;
  return number >= least && number <= most && number == std::floor(number);
}

template <class Integer>
Status read_whole(const std::string& key, const Json& value, Integer& field, double least, double most) {
  if (!is_whole(value, least, most)) {
    const std::string top = most < 0x1p63 ? text(static_cast<std::int64_t>(most)) : "2^63";
    return wrong(key, text("a whole number from ", least, " to ", top), value);
  }
  field = static_cast<Integer>(value.get<double>());
  return {};
}

/// Json's own comparison with text allocates, and is noexcept.
inline bool is_word(const Json& value, std::string_view word) {
  return value.is_string() && value.get_ref<const std::string&>() == word;
}

inline Status read_backends(const std::string& key, const Json& value, Options& options) {
  if (!is_word(value, "auto"))
    return value.is_array() ? read(key, value, options.backends)
                            : wrong(key, "a list of names, or \"auto\"", value);
  options.backends = {"auto"};
  return {};
}

inline Status read(const std::string& key, const Json& value, Precision& precision) {
  const auto* name = std::ranges::find_if(precision_names, [&](auto word) { return is_word(value, word); });
  if (name == std::end(precision_names)) return wrong(key, R"("fp32", "fp16" or "bf16")", value);
  precision = static_cast<Precision>(name - precision_names);
  return {};
}

inline Status read_cache_precision(const std::string& key, const Json& value, Options& options) {
  if (!is_word(value, "fp32") && !is_word(value, "fp16")) return wrong(key, R"("fp32" or "fp16")", value);
  return read(key, value, options.cache_precision);
}

inline Status read(const std::string& key, const Json& value, Shape& shape) {
  const auto is_size = [](const Json& item) { return is_whole(item, 0, 0x1p53); };
  if (!value.is_array() || value.size() > max_rank || !std::all_of(value.begin(), value.end(), is_size))
    return wrong(key, "a list of sizes, such as [1, 3, 224, 224]", value);
  shape = {};
  for (const Json& item : value) shape.push_back(static_cast<std::int64_t>(item.get<double>()));
  return {};
}

inline Status read_shape(const std::string& input, const Json& value, Options& options) {
  Shape shape;
  INLAY_TRY(read("shapes." + input, value, shape));
  std::erase_if(options.shapes, [&](const auto& entry) { return entry.first == input; });
  options.shapes.emplace_back(input, shape);
  return {};
}

inline Status read_shapes(const std::string& key, const Json& value, Options& options) {
  if (!value.is_object()) return wrong(key, "an object of shapes by input name", value);
  for (auto item = value.begin(); item != value.end(); ++item)
    INLAY_TRY(read_shape(item.key(), *item, options));
  return {};
}

inline Status read_state_of(const std::string& input, const Json& value, Options& options) {
  const std::string key = "state." + input;
  StateOption state{input};
  if (value.is_string()) state.output = value.get<std::string>();
  for (auto item = value.begin(); value.is_object() && item != value.end(); ++item) {
    const std::string inner = key + '.' + item.key();
    if (item.key() == "from") {
      INLAY_TRY(read(inner, *item, state.output));
    } else if (item.key() == "initial_shape" || item.key() == "max_shape") {
      INLAY_TRY(read(inner, *item, item.key() == "max_shape" ? state.max_shape : state.initial_shape));
    } else {
      return fail(ErrorCode::invalid_option, "unknown option '", inner, '\'',
                  suggestion(inner, {key + ".from", key + ".initial_shape", key + ".max_shape"}));
    }
  }
  if (state.output.empty())
    return wrong(key, R"(an output's name, or an object with it under "from")", value);
  std::erase_if(options.state, [&](const StateOption& other) { return other.input == input; });
  options.state.push_back(std::move(state));
  return {};
}

inline Status read_state(const std::string& key, const Json& value, Options& options) {
  if (!value.is_object()) return wrong(key, "an object of output names by input name", value);
  for (auto item = value.begin(); item != value.end(); ++item)
    INLAY_TRY(read_state_of(item.key(), *item, options));
  return {};
}

inline Status read_token(const std::string& key, const Json& value, Options& options) {
  CacheToken token{};
  const std::string digits = value.is_string() ? value.get<std::string>() : std::string();
  if (digits.size() != 2 * token.size() ||
      digits.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos)
    return wrong(key, "a string of 64 hexadecimal digits", value);
  for (std::size_t i = 0; i < token.size(); ++i)
    token[i] = static_cast<std::uint8_t>(std::stoi(digits.substr(2 * i, 2), nullptr, 16));
  options.cache_token = token;
  return {};
}

}  // namespace inlay::detail::options

#include "src/hosts/common/options.hpp"

#include <algorithm>

#include <inlay/detail/backend/settings.hpp>
#include <inlay/detail/runtime/runtime_state.hpp>

namespace inlay::detail::hosts {
namespace {

constexpr std::string_view whole_object = "options";
constexpr std::string_view host_id = "host";

std::string json_string(std::string_view value) {
  std::string json = "\"";
  for (const char letter : value) {
    if (static_cast<unsigned char>(letter) < ' ') {
      json += text("\\u00", letter / 16, "0123456789abcdef"[letter % 16]);
      continue;
    }
    if (letter == '"' || letter == '\\') json += '\\';
    json += letter;
  }
  return json + '"';
}

std::string json_list(std::string_view value) {
  std::string json;
  while (!value.empty()) {
    std::string_view item = value.substr(0, value.find(','));
    value.remove_prefix(std::min(item.size() + 1, value.size()));
    item.remove_prefix(std::min(item.find_first_not_of(' '), item.size()));
    item.remove_suffix(item.size() - (item.find_last_not_of(' ') + 1));
    json += text(json.empty() ? "" : ",", json_string(item));
  }
  return text('[', json, ']');
}

/// Both hosts' Python packages pass what `str` makes of a value: `['cpu']`, or `True`.
std::string from_python(std::string_view value) {
  std::string json;
  char quote = 0;
  for (std::size_t i = 0; i < value.size(); ++i) {
    const char letter = value[i];
    const std::string_view rest = value.substr(i);
    if (quote != 0 && letter == '\\') {
      json += rest.starts_with("\\'") ? "'" : rest.substr(0, 2);
      ++i;
    } else if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
      json += '"';
    } else if (quote == 0 && (rest.starts_with("True") || rest.starts_with("False"))) {
      json += letter == 'T' ? 't' : 'f';
    } else {
      json += text(letter == '"' ? "\\" : "", letter);
    }
  }
  return json;
}

bool is_structured(std::string_view value) { return value.find_first_of("[{\"") == 0; }

/// The JSON values that `value` may stand for, the likeliest first.
std::vector<std::string> readings_of(std::string_view value) {
  if (is_structured(value)) return {std::string(value), from_python(value), json_string(value)};
  std::vector<std::string> readings{json_string(value), json_list(value)};
  const bool is_number = !value.empty() && value.find_first_not_of("+-.0123456789eE") == std::string::npos;
  if (is_number || value == "true" || value == "false" || value == "True" || value == "False")
    readings.insert(readings.begin(), from_python(value));
  return readings;
}

/// Moves the options under `host` out of those for Inlay.
Result<HostOptions> separate(Options options) {
  HostOptions result;
  const std::string prefix = text(host_id, '.');
  for (const auto& [key, setting] : options.settings) {
    if (!key.starts_with(prefix)) continue;
    if (key == prefix + "keep") {
      if (setting.kind != Setting::Kind::list)
        return fail(ErrorCode::invalid_option, "option '", key, "' must be a list of names");
      result.keep = setting.list;
    } else if (key == prefix + "fallback") {
      if (setting.kind != Setting::Kind::boolean)
        return fail(ErrorCode::invalid_option, "option '", key, "' must be true or false");
      result.fallback = setting.number != 0;
    } else {
      return fail(ErrorCode::invalid_option, "unknown option '", key,
                  "' (there are 'host.keep' and 'host.fallback')");
    }
  }
  std::erase_if(options.settings, [&](const auto& entry) { return entry.first.starts_with(prefix); });
  result.inlay = std::move(options);
  return result;
}

/// Back ends check their own options, so only they can tell which reading of a value is meant.
Result<Options> with_first_that_fits(const Options& options, const std::vector<std::string>& objects,
                                     const Registry& registry) {
  Status first;
  for (const std::string& object : objects) {
    Result<Options> merged = options.with(object);
    const Result<HostOptions> split = merged ? separate(*merged) : merged.status();
    const Status checked = split ? check_backend_options(registry, split->inlay, false) : split.status();
    if (checked) return merged;
    if (first || first.error().message.starts_with("the options are not valid JSON")) first = checked;
  }
  return first;
}

/// These speak of one whole model, and a host hands over parts of many.
Status check_meaningful(const Options& options) {
  const std::pair<const char*, bool> given[] = {
      {"shapes", !options.shapes.empty()},       {"state", !options.state.empty()},
      {"signature", !options.signature.empty()}, {"taps", !options.taps.empty()},
      {"generation", options.generation},        {"cache.token", options.cache_token.has_value()},
  };
  for (const auto& [key, is_given] : given) {
    if (is_given)
      return fail(ErrorCode::invalid_option, "option '", key, "' cannot be used inside another runtime");
  }
  return {};
}

}  // namespace

Result<HostOptions> read_options(const StringOptions& given) {
  RuntimeState runtime{Options()};
  INLAY_TRY(runtime.add_first_backends());
  Registry registry = runtime.registry();
  Options options;
  for (const auto& [key, value] : given) {
    if (key != whole_object) continue;
    INLAY_ASSIGN(options, with_first_that_fits(options, {value, from_python(value)}, registry));
  }
  for (const auto& [key, value] : given) {
    if (key == whole_object) continue;
    std::vector<std::string> objects = readings_of(value);
    for (std::string& object : objects) object = text('{', json_string(key), ':', object, '}');
    INLAY_ASSIGN(options, with_first_that_fits(options, objects, registry));
  }
  INLAY_ASSIGN(HostOptions result, separate(std::move(options)));
  INLAY_TRY(check_meaningful(result.inlay));

  // A load would find these faults too, but long after the host's call that was given them.
  Options named = result.inlay;
  if (named.backends == std::vector<std::string>{"auto"}) named.backends = {runtime.baseline()};
  INLAY_TRY(runtime.add_own_plugins(registry, named));
  INLAY_TRY(check_backend_options(registry, named, true));
  return result;
}

}  // namespace inlay::detail::hosts

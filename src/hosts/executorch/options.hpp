#pragma once

// Inlay's options, from the keys and strings that ExecuTorch carries.

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "handles.hpp"

namespace inlay::detail::executorch {

inline std::string quoted(std::string_view text) {
  std::string json = "\"";
  for (const unsigned char letter : text) {
    if (letter < ' ' || letter == '"' || letter == '\\') {
      constexpr const char* digits = "0123456789abcdef";
      json += {'\\', 'u', '0', '0', digits[letter / 16], digits[letter % 16]};
    } else {
      json += static_cast<char>(letter);
    }
  }
  return json + '"';
}

/// Options in the order in which they were set. A later one overrides an earlier.
class Options {
 public:
  /// The value is JSON, plain text, or a list between commas: the first of those that the option takes. An
  /// empty one unsets it. The key `options` holds a whole JSON object.
  Failure set(const std::string& key, const std::string& value) {
    const auto same_key = [&](const Entry& entry) { return entry.key == key; };
    entries_.erase(std::remove_if(entries_.begin(), entries_.end(), same_key), entries_.end());
    if (value.empty()) return {};
    if (key == "options") return add(key, value);
    const auto add_as = [&](const std::string& json) {
      return add(key, '{' + quoted(key) + ':' + json + '}');
    };
    Failure as_json = add_as(value);
    if (!as_json) return {};
    Failure as_text = add_as(quoted(value));
    if (!as_text || !add_as(list_of(value))) return {};
    return value.find_first_of("[{-0123456789") == 0 ? as_json : as_text;
  }

  /// The same for an option in a `.pte` file, which must not be able to name a plug-in or a path.
  Failure set_stored(const std::string& key, const std::string& value) {
    for (const char* harmless :
         {"backends", "fallback", "precision", "fast_math", "rewrite", "cpu.threads"}) {
      // Without a colon, the value cannot bring in another key.
      if (key == harmless && value.find(':') == std::string::npos) return set(key, value);
    }
    return {INLAY_ERROR_INVALID_OPTION, "a .pte file may not set the option '" + key + "' to " + value};
  }

  void override_with(const Options& later) {
    entries_.insert(entries_.end(), later.entries_.begin(), later.entries_.end());
  }

  /// Equal for equal options.
  std::string identity() const {
    std::string all;
    for (const Entry& entry : entries_) all += entry.json;
    return all;
  }

  Failure make_runtime(Owned<InlayRuntime>& runtime) const {
    Owned<InlayOptions> options;
    INLAY_RETURN_FAILURE(make(options, inlay_options_create, nullptr));
    for (const Entry& entry : entries_)
      INLAY_RETURN_FAILURE(inlay_options_add(options.get(), entry.json.c_str()));
    return make(runtime, inlay_runtime_create_with, options.get());
  }

 private:
  struct Entry {
    std::string key;
    std::string json;
  };

  static std::string list_of(std::string_view text) {
    std::string json = "[";
    while (!text.empty()) {
      text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
      const std::string_view item = text.substr(0, text.find(','));
      json += (json.size() > 1 ? "," : "") + quoted(item);
      text.remove_prefix(std::min(item.size() + 1, text.size()));
    }
    return json + ']';
  }

  Failure add(const std::string& key, const std::string& json) {
    Owned<InlayOptions> trial;
    INLAY_RETURN_FAILURE(make(trial, inlay_options_create, json.c_str()));
    entries_.push_back({key, json});
    return {};
  }

  std::vector<Entry> entries_;
};

}  // namespace inlay::detail::executorch

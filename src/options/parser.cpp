#include <inlay/detail/support/guarded.hpp>

#include "src/options/backend_options.hpp"
#include "src/options/document.hpp"
#include "src/options/general.hpp"

namespace inlay {
namespace detail::options {
namespace {

std::string_view section_of(std::string_view key) { return key.substr(0, key.find('.')); }

Status unknown(const std::string& key) {
  std::vector<std::string> keys;
  for (const BackendOption* option : backend_options) keys.push_back(text(option->backend, '.', option->key));
  for (const GeneralOption& option : declared) keys.emplace_back(option.key);
  for (const std::string& known : keys) {
    if (section_of(known) == key)
      return fail(ErrorCode::invalid_option, "option '", key, "' must be an object, with keys such as '",
                  known, '\'');
  }
  return fail(ErrorCode::invalid_option, "unknown option '", key, '\'', suggestion(key, keys));
}

/// Only its back end knows what a setting should be, and checks it at load.
Status read_setting(const std::string& key, const Json& value, Options& options) {
  if (value.is_boolean()) {
    options.set(key, value.get<bool>());
  } else if (value.is_number()) {
    options.set(key, value.get<double>());
  } else if (value.is_string()) {
    options.set(key, value.get<std::string>());
  } else {
    std::vector<std::string> list;
    if (!read(key, value, list))
      return wrong(key, "true, false, a number, a string or a list of strings", value);
    options.set(key, std::move(list));
  }
  return {};
}

Status read_entry(const std::string& key, const Json& value, Options& options) {
  bool general_section = false;
  for (const GeneralOption& option : declared) {
    if (option.key == key) return option.read(key, value, options);
    general_section |= section_of(option.key) == section_of(key);
  }
  if (key.starts_with("state.")) return read_state_of(key.substr(key.find('.') + 1), value, options);
  if (key.starts_with("shapes.")) return read_shape(key.substr(key.find('.') + 1), value, options);
  // Every entry below a key repeats it.
  constexpr std::size_t longest_key = 256;
  if (key.size() > longest_key) return unknown(key.substr(0, longest_key) + "...");
  if (!value.is_object())
    return general_section || section_of(key) == key ? unknown(key) : read_setting(key, value, options);
  if (value.empty() && section_of(key) != key) return wrong(key, "a value", value);
  for (auto item = value.begin(); item != value.end(); ++item)
    INLAY_TRY(read_entry(key + '.' + item.key(), *item, options));
  return {};
}

}  // namespace

std::span<const GeneralOption> general_options() { return declared; }

}  // namespace detail::options

Result<Options> Options::with(std::string_view json) const {
  using namespace detail::options;
  return detail::guarded([&]() -> Result<Options> {
    Options merged = *this;
    if (json.find_first_not_of(" \t\r\n") == std::string_view::npos) return merged;
    Document document;
    INLAY_TRY(document.parse(json));
    const Json& object = document.root();
    if (!object.is_object())
      return fail(ErrorCode::invalid_option, "the options must be a JSON object, not ", object.type_name());
    for (auto item = object.begin(); item != object.end(); ++item) {
      // Editors use "$schema" to find the options' description.
      std::string ignored;
      INLAY_TRY(item.key() == "$schema" ? read(item.key(), *item, ignored)
                                        : read_entry(item.key(), *item, merged));
    }
    return merged;
  });
}

}  // namespace inlay

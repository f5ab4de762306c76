#include <algorithm>
#include <bit>
#include <vector>

#include <inlay/ops/custom.hpp>

#include "src/options/backend_options.hpp"
#include "src/options/declarations.hpp"

namespace inlay::detail::options {
namespace {

/// A back end that the application adds may prepare by any of its options.
bool bears_on_preparing(const std::string& setting) {
  for (const BackendOption* option : backend_options) {
    if (setting == text(option->backend, '.', option->key)) return option->bears_on_preparing;
  }
  return setting.find(".cost.") == std::string::npos;
}

}  // namespace

std::string joined(std::span<const std::string> words) {
  std::string list;
  for (const std::string& word : words) list += text(word.size(), ':', word);
  return text(words.size(), '[', list, ']');
}

std::string identity_of(const Options& options) {
  std::vector<std::string> entries;
  const auto add = [&](std::initializer_list<std::string> words) { entries.push_back(joined(words)); };
  for (const GeneralOption& option : general_options()) {
    if (option.identity != nullptr) add({"option", std::string(option.key), option.identity(options)});
  }
  for (const auto& [key, value] : options.settings) {
    const std::string number =
        text(static_cast<int>(value.kind), ' ', std::bit_cast<std::int64_t>(value.number));
    if (bears_on_preparing(key)) add({"setting", key, number, value.text, joined(value.list)});
  }
  for (const auto& custom : options.operators) add({"operator", custom->domain, custom->name});
  // The order in which options were given means nothing.
  std::sort(entries.begin(), entries.end());
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  return joined(entries);
}

}  // namespace inlay::detail::options

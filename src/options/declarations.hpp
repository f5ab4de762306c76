#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include <inlay/detail/api/options.hpp>

// Each option is declared once, in general.hpp or backend_options.hpp. The parser, the cache's key and the
// JSON Schema are made from those declarations, and the manual's table from the schema.

namespace inlay::detail::options {

using Json = nlohmann::json;

struct GeneralOption {
  std::string_view key;
  Status (*read)(const std::string& key, const Json& value, Options& options);
  /// The JSON Schema of its value, with its default.
  std::string (*schema)();
  std::string_view meaning;
  /// Its value as text, if a prepared model depends on it.
  std::string (*identity)(const Options& options) = nullptr;
};

std::span<const GeneralOption> general_options();

/// Equal for two sets of options exactly if what was prepared under one fits the other, `shapes` aside.
std::string identity_of(const Options& options);

/// Each word follows its length, so that no two lists give one text.
std::string joined(std::span<const std::string> words);

}  // namespace inlay::detail::options

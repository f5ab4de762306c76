#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/api/capabilities.hpp>
#include <inlay/detail/api/options.hpp>
#include <inlay/detail/backend/store.hpp>

namespace inlay {

/// The options under one back end's id. A back end asks for each key it knows; the runtime then refuses wrong
/// values and keys that nobody asked for, naming the key and suggesting the nearest.
class Settings {
 public:
  Settings(const Options& options, std::string id, Store* store = nullptr);

  /// The model's options, for what is not specific to a back end.
  const Options& options() const { return options_; }
  /// In Backend::open, where the target may keep what it prepares; it outlives the target. May be null.
  Store* store() const { return store_; }
  /// The general options of these names, unless overridden under this id.
  Precision precision() const { return precision_; }
  bool fast_math() const { return fast_math_; }

  bool flag(std::string_view key, bool fallback);
  std::int64_t integer(std::string_view key, std::int64_t fallback, std::int64_t least, std::int64_t most);
  std::string text(std::string_view key, std::string_view fallback);
  std::vector<std::string> list(std::string_view key);
  /// The position of the value among `choices`; the first is the default.
  int choice(std::string_view key, std::span<const std::string_view> choices);
  int choice(std::string_view key, std::initializer_list<std::string_view> choices) {
    return choice(key, std::span(choices));
  }
  /// For a key that takes several kinds of value: null if it is not set.
  const Setting* find(std::string_view key);
  /// Records that the value under `key` is wrong: "option 'id.key' must be <expected>".
  void refuse(std::string_view key, std::string_view expected);

  /// The first wrong value, or else the first unknown key. Call it after asking for every key.
  Status status() const;

 private:
  const Setting* find(std::string_view key, Setting::Kind kind, std::string_view expected);

  const Options& options_;
  Store* store_;
  std::string prefix_;
  std::vector<std::string> asked_;
  Status status_;
  Precision precision_;
  bool fast_math_;
};

namespace detail {

/// As in JSON, but without quotes or brackets.
std::string setting_text(const Setting& setting);

/// The options `cost.<type>.time` and `cost.<type>.power`, which every back end has.
std::vector<TypeCost> read_costs(Settings& settings);

}  // namespace detail

}  // namespace inlay

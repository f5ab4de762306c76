#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>

#include <inlay/detail/backend/settings.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/suggestion.hpp>

namespace inlay {

INLAY_INLINE Options& Options::set(std::string key, Setting value) {
  std::erase_if(settings, [&](const auto& entry) { return entry.first == key; });
  settings.emplace_back(std::move(key), std::move(value));
  return *this;
}

INLAY_INLINE const Allocator* Options::allocator_for(std::string_view backend, MemoryRole role) const {
  const Allocator* found = nullptr;
  for (const BackendAllocator& entry : backend_allocators) {
    if (entry.backend == backend && entry.role == role) found = &entry.allocator;
  }
  return found;
}

INLAY_INLINE Settings::Settings(const Options& options, std::string id, Store* store)
    : options_(options),
      store_(store),
      prefix_(std::move(id) + '.'),
      precision_(options.precision),
      fast_math_(options.fast_math) {
  if (find("precision") != nullptr)
    precision_ = static_cast<Precision>(choice("precision", detail::precision_names));
  fast_math_ = flag("fast_math", fast_math_);
  list("exclude");
}

INLAY_INLINE const Setting* Settings::find(std::string_view key) {
  asked_.push_back(detail::text(prefix_, key));
  for (const auto& [name, setting] : options_.settings) {
    if (name == asked_.back()) return &setting;
  }
  return nullptr;
}

INLAY_INLINE const Setting* Settings::find(std::string_view key, Setting::Kind kind,
                                           std::string_view expected) {
  const Setting* setting = find(key);
  if (setting == nullptr || setting->kind == kind) return setting;
  refuse(key, expected);
  return nullptr;
}

INLAY_INLINE void Settings::refuse(std::string_view key, std::string_view expected) {
  if (status_) status_ = fail(ErrorCode::invalid_option, "option '", prefix_, key, "' must be ", expected);
}

INLAY_INLINE bool Settings::flag(std::string_view key, bool fallback) {
  const Setting* setting = find(key, Setting::Kind::boolean, "true or false");
  return setting != nullptr ? setting->number != 0 : fallback;
}

INLAY_INLINE std::int64_t Settings::integer(std::string_view key, std::int64_t fallback, std::int64_t least,
                                            std::int64_t most) {
  const std::string expected = detail::text("a whole number from ", least, " to ", most);
  const Setting* setting = find(key, Setting::Kind::number, expected);
  if (setting == nullptr) return fallback;
  const double number = setting->number;
  if (number == std::floor(number) && number >= static_cast<double>(least) &&
      number <= static_cast<double>(most) && number < 0x1p63) {
    return static_cast<std::int64_t>(number);
  }
  refuse(key, expected);
  return fallback;
}

INLAY_INLINE std::string Settings::text(std::string_view key, std::string_view fallback) {
  const Setting* setting = find(key, Setting::Kind::text, "a string");
  return setting != nullptr ? setting->text : std::string(fallback);
}

INLAY_INLINE std::vector<std::string> Settings::list(std::string_view key) {
  const Setting* setting = find(key, Setting::Kind::list, "a list of strings");
  return setting != nullptr ? setting->list : std::vector<std::string>();
}

INLAY_INLINE int Settings::choice(std::string_view key, std::span<const std::string_view> choices) {
  const std::string expected = "one of " + detail::quoted_list(choices);
  const Setting* setting = find(key, Setting::Kind::text, expected);
  if (setting == nullptr) return 0;
  const auto found = std::find(choices.begin(), choices.end(), setting->text);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  refuse(key, detail::text(expected, ", not '", setting->text, '\''));
  return 0;
}

INLAY_INLINE Status Settings::status() const {
  INLAY_TRY(status_);
  for (const auto& [name, setting] : options_.settings) {
    if (name.starts_with(prefix_) && std::find(asked_.begin(), asked_.end(), name) == asked_.end()) {
      return fail(ErrorCode::invalid_option, "unknown option '", name, '\'',
                  detail::suggestion(name, asked_));
    }
  }
  return {};
}

namespace detail {

INLAY_INLINE std::string setting_text(const Setting& setting) {
  if (setting.kind == Setting::Kind::boolean) return setting.number != 0 ? "true" : "false";
  if (setting.kind == Setting::Kind::number) {
    if (setting.number == std::floor(setting.number) && std::abs(setting.number) < 0x1p63)
      return text(static_cast<std::int64_t>(setting.number));
    char digits[32];
    return {digits, std::to_chars(digits, digits + sizeof digits, setting.number).ptr};
  }
  std::string joined = setting.text;
  for (std::size_t i = 0; i < setting.list.size(); ++i) joined += text(i == 0 ? "" : ",", setting.list[i]);
  return joined;
}

INLAY_INLINE std::vector<TypeCost> read_costs(Settings& settings) {
  const auto read = [&](DataType type, const char* measure) -> std::optional<double> {
    const std::string key = text("cost.", type, '.', measure);
    const Setting* setting = settings.find(key);
    if (setting == nullptr) return {};
    if (setting->kind == Setting::Kind::number && setting->number > 0 && std::isfinite(setting->number))
      return setting->number;
    settings.refuse(key, "a number above 0");
    return {};
  };
  std::vector<TypeCost> costs;
  for (int index = 0; index < detail::data_type_count; ++index) {
    const auto type = static_cast<DataType>(index);
    const TypeCost cost{type, read(type, "time"), read(type, "power")};
    if (cost.time || cost.power) costs.push_back(cost);
  }
  return costs;
}

}  // namespace detail

}  // namespace inlay

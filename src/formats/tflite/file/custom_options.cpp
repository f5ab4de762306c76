#include "src/formats/tflite/file/custom_options.hpp"

#include <algorithm>
#include <limits>
#include <optional>

// No text is parsed as a number here, and the locale for doing so would need the compiled library.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include <inlay/detail/tensor/data_type.hpp>

namespace inlay::detail::tflite {
namespace {

/// Entries may share one list, so that what is copied out grows as the square of the size.
constexpr std::size_t largest_map = 16 << 10;

Attribute attribute_of(const char* key, const flexbuffers::Reference& value) {
  Attribute attribute{key};
  std::size_t letters = 0;
  const auto add = [&](const flexbuffers::Reference& element) {
    if (element.IsIntOrUint() || element.IsBool()) attribute.integers.push_back(element.AsInt64());
    if (element.IsNumeric() || element.IsBool()) attribute.reals.push_back(element.AsDouble());
    // Elements may share one string, too.
    if (element.IsString() && (letters += element.AsString().size()) <= largest_map)
      attribute.texts.push_back(element.AsString().str());
  };
  const auto add_all = [&](const auto& list) {
    for (std::size_t i = 0; i < list.size(); ++i) add(list[i]);
  };
  if (value.IsTypedVector()) {
    add_all(value.AsTypedVector());
  } else if (value.IsFixedTypedVector()) {
    add_all(value.AsFixedTypedVector());
  } else if (value.IsUntypedVector()) {
    add_all(value.AsVector());
  } else {
    add(value);
  }
  return attribute;
}

/// Nothing unless `bytes` are a valid map.
std::optional<std::vector<Attribute>> read_map(Bytes bytes) {
  // The copy is aligned, and ends in a zero that stops any key which the verifier lets run on.
  std::vector<std::uint8_t> copy(bytes.size() + 1);
  std::transform(bytes.begin(), bytes.end(), copy.begin(), std::to_integer<std::uint8_t>);
  if (!flexbuffers::VerifyBuffer(copy.data(), bytes.size()) ||
      !flexbuffers::GetRoot(copy.data(), bytes.size()).IsMap())
    return std::nullopt;
  const flexbuffers::Map map = flexbuffers::GetRoot(copy.data(), bytes.size()).AsMap();
  const flexbuffers::TypedVector keys = map.Keys();
  const flexbuffers::Vector values = map.Values();
  std::vector<Attribute> entries;
  for (std::size_t i = 0; i < std::min(keys.size(), values.size()); ++i)
    entries.push_back(attribute_of(keys[i].AsKey(), values[i]));
  return entries;
}

std::int64_t saturated(double number) {
  using Limits = std::numeric_limits<std::int32_t>;
  return std::clamp<std::int64_t>(element_as_integer(DataType::f64, &number, 0), Limits::min(),
                                  Limits::max());
}

}  // namespace

CustomOptions CustomOptions::read(Bytes bytes) {
  if (bytes.size() > largest_map) malformed("its options are longer than ", largest_map, " bytes");
  std::optional<std::vector<Attribute>> entries = read_map(bytes);
  if (!entries) malformed("its options are not a valid FlexBuffers map");
  CustomOptions options;
  for (Attribute& entry : *entries) options.entries_[entry.name] = std::move(entry.reals);
  return options;
}

Attributes attributes_of(Bytes options) {
  Attributes attributes{.options =
                            std::string(reinterpret_cast<const char*>(options.data()), options.size())};
  if (options.size() <= largest_map)
    attributes.entries = read_map(options).value_or(std::vector<Attribute>());
  return attributes;
}

double CustomOptions::number(const std::string& key, double fallback) const {
  const auto found = entries_.find(key);
  return found == entries_.end() || found->second.empty() ? fallback : found->second[0];
}

std::int64_t CustomOptions::integer(const std::string& key, std::int64_t fallback) const {
  return saturated(number(key, static_cast<double>(fallback)));
}

std::vector<std::int64_t> CustomOptions::integers(const std::string& key) const {
  std::vector<std::int64_t> list;
  if (const auto found = entries_.find(key); found != entries_.end()) {
    for (const double number : found->second) list.push_back(saturated(number));
  }
  return list;
}

}  // namespace inlay::detail::tflite

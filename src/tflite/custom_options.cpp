#include "src/tflite/custom_options.hpp"

#include <algorithm>
#include <limits>

// No text is parsed as a number here, and the locale for doing so would need the compiled library.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include <inlay/tensor/data_type.hpp>

namespace inlay::detail::tflite {
namespace {

/// Entries may share one list, so that what is copied out grows as the square of the size.
constexpr std::size_t largest_map = 16 << 10;

std::vector<double> numbers_in(const flexbuffers::Reference& value) {
  std::vector<double> numbers;
  const auto add = [&](const flexbuffers::Reference& element) {
    if (element.IsNumeric() || element.IsBool()) numbers.push_back(element.AsDouble());
  };
  if (value.IsTypedVector()) {
    const auto list = value.AsTypedVector();
    for (std::size_t i = 0; i < list.size(); ++i) add(list[i]);
  } else if (value.IsUntypedVector()) {
    const auto list = value.AsVector();
    for (std::size_t i = 0; i < list.size(); ++i) add(list[i]);
  } else {
    add(value);
  }
  return numbers;
}

std::int64_t saturated(double number) {
  using Limits = std::numeric_limits<std::int32_t>;
  return std::clamp<std::int64_t>(element_as_integer(DataType::f64, &number, 0), Limits::min(),
                                  Limits::max());
}

}  // namespace

CustomOptions CustomOptions::read(Bytes bytes) {
  if (bytes.size() > largest_map) malformed("its options are longer than ", largest_map, " bytes");
  // The copy is aligned, and ends in a zero that stops any key which the verifier lets run on.
  std::vector<std::uint8_t> copy(bytes.size() + 1);
  std::transform(bytes.begin(), bytes.end(), copy.begin(), std::to_integer<std::uint8_t>);
  if (!flexbuffers::VerifyBuffer(copy.data(), bytes.size()) ||
      !flexbuffers::GetRoot(copy.data(), bytes.size()).IsMap())
    malformed("its options are not a valid FlexBuffers map");
  const flexbuffers::Map map = flexbuffers::GetRoot(copy.data(), bytes.size()).AsMap();
  const flexbuffers::TypedVector keys = map.Keys();
  const flexbuffers::Vector values = map.Values();
  CustomOptions options;
  for (std::size_t i = 0; i < std::min(keys.size(), values.size()); ++i) {
    options.entries_[keys[i].AsKey()] = numbers_in(values[i]);
  }
  return options;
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

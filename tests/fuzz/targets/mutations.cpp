#include "tests/fuzz/targets/mutations.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include <protozero/varint.hpp>

#include "tests/fuzz/targets/target.hpp"

namespace inlay::fuzz {
namespace {

constexpr int deepest = 24;

enum WireType : std::uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

struct Field {
  std::uint64_t key = 0;
  std::uint64_t number = 0;
  std::string bytes;

  WireType type() const { return static_cast<WireType>(key & 7); }
};
using Fields = std::vector<Field>;

bool take_varint(std::string_view& rest, std::uint64_t& number) {
  number = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest[0]);
    rest.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

/// Nothing unless all of `rest` reads as a message.
Fields decode(std::string_view rest) {
  constexpr std::uint64_t highest_field = 30;
  Fields fields;
  while (!rest.empty()) {
    Field& field = fields.emplace_back();
    if (!take_varint(rest, field.key) || field.key < 8 || field.key >> 3 > highest_field) return {};
    const WireType type = field.type();
    if (type == varint || type == delimited) {
      if (!take_varint(rest, field.number)) return {};
    } else if (type != fixed32 && type != fixed64) {
      return {};
    }
    const std::uint64_t size = type == varint      ? 0
                               : type == delimited ? field.number
                               : type == fixed32   ? 4
                                                   : 8;
    if (size > rest.size()) return {};
    field.bytes = rest.substr(0, size);
    rest.remove_prefix(size);
  }
  return fields;
}

std::string encode(const Fields& fields) {
  std::string message;
  for (const Field& field : fields) {
    protozero::write_varint(std::back_inserter(message), field.key);
    if (field.type() == varint) protozero::write_varint(std::back_inserter(message), field.number);
    if (field.type() == delimited) protozero::write_varint(std::back_inserter(message), field.bytes.size());
    message += field.bytes;
  }
  return message;
}

/// Longer fields are likelier to hold the graph, and less likely in proportion, or weights would take it all.
std::size_t pick_field(const Fields& fields, std::mt19937& random) {
  std::vector<double> weights;
  for (const Field& field : fields) weights.push_back(std::sqrt(static_cast<double>(4 + field.bytes.size())));
  return std::discrete_distribution<std::size_t>(weights.begin(), weights.end())(random);
}

std::span<std::uint8_t> writable(std::string& bytes) {
  return {reinterpret_cast<std::uint8_t*>(bytes.data()), bytes.size()};
}

}  // namespace

std::int64_t Mutator::other_than(std::int64_t number) {
  const auto near = [&](std::uint64_t center) { return static_cast<std::int64_t>(center + below(3) - 1); };
  constexpr int boundaries[] = {7, 8, 15, 16, 20, 24, 30, 31, 31, 32, 40, 56, 62, 63, 63};
  switch (below(6)) {
    case 0: return near(static_cast<std::uint64_t>(number));
    case 1: return near(0);
    case 2: return static_cast<std::int64_t>(below(24)) - 6;
    case 3: return static_cast<std::int64_t>(below(200));
    case 4: return near(0 - (std::uint64_t{1} << boundaries[below(std::size(boundaries))]));
    default: return near(std::uint64_t{1} << boundaries[below(std::size(boundaries))]);
  }
}

void Mutator::change_number(std::span<std::uint8_t> bytes) {
  const std::size_t width = bytes.size() < 4 || one_in(5) ? 1 : bytes.size() >= 8 && one_in(3) ? 8 : 4;
  if (bytes.empty()) return;
  std::uint8_t* place = nullptr;
  std::int64_t number = 0;
  for (int tries = 0; tries < 3 && (tries == 0 || number == 0 || number > 16); ++tries) {
    place = &bytes[below(bytes.size() / width) * width];
    std::memcpy(&number, place, width);
  }
  using Limits = std::numeric_limits<float>;
  constexpr float reals[] = {Limits::quiet_NaN(),
                             Limits::infinity(),
                             -Limits::infinity(),
                             Limits::max(),
                             1e-42F,
                             1e-30F,
                             1e-6F,
                             1e6F,
                             1e20F,
                             -1,
                             0.5F,
                             3};
  const bool as_real = width == 4 && (number > 1 << 24 ? !one_in(4) : one_in(8));
  number = as_real ? std::bit_cast<std::int32_t>(reals[below(std::size(reals))]) : other_than(number);
  std::memcpy(place, &number, width);
}

std::string Mutator::change_bytes(std::string bytes) {
  if (bytes.size() % 4 == 0 && !one_in(4)) {
    change_number(writable(bytes));
    return bytes;
  }
  const std::size_t size = bytes.size();
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(writable(bytes).data(), size, bytes.size()));
  return bytes;
}

std::string Mutator::change_field(std::string_view message, int depth) {
  Fields fields = decode(message);
  if (fields.empty() || depth == deepest) return change_bytes(std::string(message));
  const std::size_t index = pick_field(fields, random_);
  Field& field = fields[index];
  if (depth > 0 && one_in(14)) {
    fields.erase(fields.begin() + static_cast<std::ptrdiff_t>(index));
  } else if (depth > 0 && one_in(14)) {
    fields.insert(fields.begin() + static_cast<std::ptrdiff_t>(index), Field(field));
  } else if (field.type() == varint) {
    field.number = static_cast<std::uint64_t>(other_than(static_cast<std::int64_t>(field.number)));
  } else if (field.type() == delimited) {
    field.bytes = change_field(field.bytes, depth + 1);
  } else {
    change_number(writable(field.bytes));
  }
  return encode(fields);
}

std::string Mutator::graft_field(std::string_view message, std::string_view donor, int depth) {
  Fields fields = decode(message);
  const Fields offered = decode(donor);
  if (fields.empty() || offered.empty() || depth == deepest) return std::string(donor);
  const Field& graft = offered[pick_field(offered, random_)];
  std::vector<Field*> alike;
  for (Field& field : fields) {
    if (field.key == graft.key) alike.push_back(&field);
  }
  if (alike.empty() || (depth > 0 && one_in(6))) {
    fields.push_back(graft);
  } else if (Field& field = *alike[below(alike.size())];
             graft.type() != delimited || (depth > 0 && one_in(4))) {
    field = graft;
  } else {
    field.bytes = graft_field(field.bytes, graft.bytes, depth + 1);
  }
  return encode(fields);
}

}  // namespace inlay::fuzz

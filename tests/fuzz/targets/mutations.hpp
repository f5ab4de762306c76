#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <string_view>

// Changes that keep a file's framing, which libFuzzer's own nearly always break.

namespace inlay::fuzz {

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  bool one_in(std::size_t chances) { return below(chances) == 0; }

  /// Overwrites one aligned number, a small one by preference, with a value near it or near a boundary.
  void change_number(std::span<std::uint8_t> bytes);
  /// Changes, drops or repeats one field, at any depth, of a Protocol Buffers message of any schema.
  std::string change_field(std::string_view message, int depth = 0);
  /// Gives `message` one field from the same place in `donor`.
  std::string graft_field(std::string_view message, std::string_view donor, int depth = 0);

 private:
  std::size_t below(std::size_t count) { return random_() % count; }
  std::int64_t other_than(std::int64_t number);
  std::string change_bytes(std::string bytes);

  std::mt19937 random_;
};

}  // namespace inlay::fuzz

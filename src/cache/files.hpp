#pragma once

#include <string>
#include <utility>

#include "src/formats/inlay/container.hpp"

namespace inlay::detail::store {

/// Owns an open file, or is below zero.
class Descriptor {
 public:
  explicit Descriptor(int value = -1) : value_(value) {}
  Descriptor(Descriptor&& other) noexcept : value_(std::exchange(other.value_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Descriptor();

  int get() const { return value_; }
  explicit operator bool() const { return value_ >= 0; }

 private:
  int value_;
};

/// "cannot <action>: <what errno says>".
Status system_failure(std::string_view action);

/// 32 hexadecimal digits that no other thread or process is likely to choose.
std::string unique_name();

/// Refuses what would pass the process's limit on file sizes, since the system's answer is a fatal signal.
Status write_at(int file, std::uint64_t offset, const Pieces& pieces);

struct Replacement {
  int folder;
  std::string name;
  /// The name that it has until it is whole. It is locked while it is written.
  std::string draft;
  /// For its owner alone. Otherwise it gets the permissions of the file that it replaces, or the usual ones.
  bool is_private;
  /// Whether it must survive a power cut.
  bool durable;
};

/// Readers see the old file or the new, never a part.
Status replace_file(const Replacement& replacement, const Pieces& contents);
/// The same by path, for a file that the user keeps.
Status replace_file(const std::string& path, const Pieces& contents, bool durable = true);

}  // namespace inlay::detail::store

#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace inlay::detail {

/// The latest few short texts by key, for any thread.
class Notes {
 public:
  std::optional<std::string> find(const std::string& key) const {
    const std::scoped_lock lock(mutex_);
    for (const auto& [name, note] : entries_) {
      if (name == key) return note;
    }
    return {};
  }

  void keep(std::string key, std::string note) {
    constexpr std::size_t most_entries = 1024;
    const std::scoped_lock lock(mutex_);
    entries_.emplace_front(std::move(key), std::move(note));
    if (entries_.size() > most_entries) entries_.pop_back();
  }

 private:
  mutable std::mutex mutex_;
  std::deque<std::pair<std::string, std::string>> entries_;
};

}  // namespace inlay::detail

#pragma once

// Upkeep of a folder that `cache.dir` names. Both calls are safe while other processes use it.

#include <chrono>
#include <cstdint>
#include <future>
#include <string>
#include <vector>

#include <inlay/result.hpp>

namespace inlay {

struct CacheEntry {
  std::string file;   ///< Its name in the folder.
  std::string model;  ///< Empty for what belongs to no one model, such as tunings.
  std::uint64_t bytes = 0;
  std::chrono::system_clock::time_point last_used;
  /// Why this build of Inlay would not use it; empty if it is sound.
  std::string problem;
};

/// Checks each entry's hashes. The most recently used comes first.
Result<std::vector<CacheEntry>> list_cache(const std::string& folder);

struct CachePurge {
  std::size_t files = 0;
  std::uint64_t bytes = 0;
  /// Ready when the space is free. Nothing waits for it: if the process ends first, the next write or purge
  /// finishes the work.
  std::future<void> deleted;
};

/// Moves Inlay's files aside, so that no later load finds them, and starts a thread that deletes them. Other
/// files, and models that are loaded, are not affected.
Result<CachePurge> purge_cache(const std::string& folder);

}  // namespace inlay

#pragma once

#include <map>

#include <inlay/detail/api/options.hpp>

#include "src/formats/inlay/graph_io.hpp"

// The sections that hold a prepared model. Only the build that wrote them reads them.

namespace inlay::detail::store {

using Items = std::map<std::string, SharedBytes, std::less<>>;

/// All that preparing a model made.
struct Snapshot {
  struct Backend {
    std::string id;
    /// Whether it was opened, and if so its fingerprint.
    std::string state;
    Items packs;
    /// What it kept in its Store.
    Items items;
  };

  /// What it was made from: a token or a hash.
  std::string model;
  /// By location, which is empty for the model itself: the file's hash, a space, and its stamp.
  TextPairs files;

  /// Rewritten.
  Graph graph;
  /// As rewriting left them, which for generation is not as they were imported.
  std::string signature;
  TextPairs metadata;
  Graph defaults;
  /// The weights that are kept only as packs.
  LeftOut left_out;
  std::vector<Backend> backends;

  /// Leaves out what only a trusted source may give, and says whether there was any.
  bool drop_code();
};

/// Of the options that a snapshot depends on. It holds for any `shapes`.
std::uint64_t hash_of(const Options& options);

Result<Pieces> write_snapshot(const Snapshot& snapshot, std::uint64_t options_hash);
/// More items for the snapshot that it follows in a file.
Result<Pieces> write_addition(const std::string& backend, const Items& items);

/// Reads the first section, which is a prepared one, and the additions straight after it. Their hashes are
/// checked here.
Result<Snapshot> read_snapshot(std::span<const Section> sections, const CustomOperators& operators);
Result<Snapshot::Backend> read_addition(const Section& unread);

}  // namespace inlay::detail::store

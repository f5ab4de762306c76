#include "src/cache/snapshot.hpp"

#include <inlay/detail/backend/store.hpp>

#include "src/options/declarations.hpp"
#include "src/platform/mapped_file.hpp"

namespace inlay::detail::store {
namespace {

Reference write_backend(SectionWriter& section, const Snapshot::Backend& backend) {
  return section.table()
      .set(schema::backend::id, backend.id)
      .set(schema::backend::state, backend.state)
      .set(schema::backend::packs, section.add(NamedBlobs(backend.packs.begin(), backend.packs.end())))
      .set(schema::backend::items, section.add(NamedBlobs(backend.items.begin(), backend.items.end())))
      .finish();
}

Result<Snapshot::Backend> read_backend(const SectionReader& reader, const FlatTable& table) {
  INLAY_ASSIGN(const NamedBlobs packs, reader.blobs(table[schema::backend::packs]));
  INLAY_ASSIGN(const NamedBlobs items, reader.blobs(table[schema::backend::items]));
  Snapshot::Backend backend{std::string(table[schema::backend::id]),
                            std::string(table[schema::backend::state]), Items(packs.begin(), packs.end()),
                            Items(items.begin(), items.end())};
  INLAY_TRY(reader.status());
  return backend;
}

}  // namespace

std::uint64_t hash_of(const Options& options) {
  return digest_of(bytes_of(options::identity_of(options))).low;
}

bool Snapshot::drop_code() {
  std::size_t dropped = 0;
  for (Backend& backend : backends)
    dropped += std::erase_if(backend.items,
                             [](const auto& item) { return item.first.starts_with(Store::code_prefix); });
  return dropped != 0;
}

Result<Pieces> write_snapshot(const Snapshot& snapshot, std::uint64_t options_hash) {
  SectionWriter section;
  INLAY_ASSIGN(const Reference graph, write_graph(section, snapshot.graph, snapshot.left_out));
  INLAY_ASSIGN(const Reference defaults, write_graph(section, snapshot.defaults));
  std::vector<Reference> backends;
  for (const Snapshot::Backend& backend : snapshot.backends)
    backends.push_back(write_backend(section, backend));
  const Reference root = section.table()
                             .set(schema::prepared::model, snapshot.model)
                             .set(schema::prepared::files, section.add(snapshot.files))
                             .set(schema::prepared::graph, graph)
                             .set(schema::prepared::backends, backends)
                             .set(schema::prepared::signature, snapshot.signature)
                             .set(schema::prepared::metadata, section.add(snapshot.metadata))
                             .set(schema::prepared::defaults, defaults)
                             .finish();
  return section.finish({.kind = SectionKind::prepared, .build = build_id(), .options = options_hash}, root);
}

Result<Pieces> write_addition(const std::string& backend, const Items& items) {
  SectionWriter section;
  return section.finish({.kind = SectionKind::addition},
                        write_backend(section, {.id = backend, .items = items}));
}

Result<Snapshot::Backend> read_addition(const Section& unread) {
  INLAY_ASSIGN(const Section section, unread.read());
  SectionReader reader(section);
  return read_backend(reader, reader.root());
}

Result<Snapshot> read_snapshot(std::span<const Section> sections, const CustomOperators& operators) {
  INLAY_ASSIGN(Section prepared, sections.front().read());
  // The packs in it are about to be used.
  prepared.contents = keep_resident(prepared.contents);

  SectionReader reader(prepared);
  const FlatTable root = reader.root();
  Snapshot snapshot{.model = std::string(root[schema::prepared::model]),
                    .files = SectionReader::pairs(root[schema::prepared::files]),
                    .signature = std::string(root[schema::prepared::signature]),
                    .metadata = SectionReader::pairs(root[schema::prepared::metadata])};
  for (const FlatTable& backend : root[schema::prepared::backends]) {
    INLAY_ASSIGN(snapshot.backends.emplace_back(), read_backend(reader, backend));
  }
  INLAY_ASSIGN(snapshot.graph,
               read_graph(reader, root[schema::prepared::graph], operators, &snapshot.left_out));
  INLAY_ASSIGN(snapshot.defaults, read_graph(reader, root[schema::prepared::defaults], operators));

  for (const Section& section : sections.subspan(1)) {
    if (section.header.kind != SectionKind::addition) break;
    INLAY_ASSIGN(const Snapshot::Backend addition, read_addition(section));
    for (Snapshot::Backend& backend : snapshot.backends) {
      if (backend.id != addition.id) continue;
      for (const auto& [key, item] : addition.items) backend.items[key] = item;
    }
  }
  return snapshot;
}

}  // namespace inlay::detail::store

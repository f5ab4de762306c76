#include <system_error>
#include <thread>

#include <inlay/cache.hpp>
#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/threads.hpp>

#include "src/cache/cache_folder.hpp"
#include "src/formats/inlay/model_sections.hpp"
#include "src/platform/mapped_file.hpp"
#include "src/platform/saving.hpp"

namespace inlay {
namespace detail::store {
namespace {

using Kind = CacheFile::Kind;

/// Fills in the model's name.
Status check_entry(const platform::Folder& folder, CacheEntry& entry) {
  INLAY_ASSIGN(const platform::File opened, platform::cannot(folder.open_file(entry.file), "open it"));
  INLAY_ASSIGN(const SharedBytes file, platform::cannot(map_file(opened), "read it"));
  INLAY_ASSIGN(const std::vector<Section> sections, read_sections(file));
  if (const Result<About> about = read_about(sections)) entry.model = about->name;
  for (const Section& section : sections) INLAY_TRY(section.read());
  const Section* prepared = find_section(sections, SectionKind::prepared);
  if (prepared == nullptr || prepared->header.build == build_id()) return {};
  return fail(ErrorCode::unsupported, "it was made by another build of Inlay");
}

Result<std::vector<CacheEntry>> list(const std::string& path) {
  using namespace std::chrono;
  INLAY_ASSIGN(const platform::Folder folder, open_folder(path, false));
  INLAY_ASSIGN(const std::vector<CacheFile> files, own_files(folder));
  std::vector<CacheEntry> entries;
  for (auto file = files.rbegin(); file != files.rend(); ++file) {
    if (file->kind != Kind::entry && file->kind != Kind::tunings) continue;
    const auto since_epoch = nanoseconds(file->last_used);
    CacheEntry entry{
        .file = file->name,
        .bytes = file->bytes,
        .last_used = system_clock::time_point(duration_cast<system_clock::duration>(since_epoch))};
    const Status sound = file->kind == Kind::entry ? check_entry(folder, entry) : Status();
    if (!sound) entry.problem = sound.error().message;
    entries.push_back(std::move(entry));
  }
  return entries;
}

struct Deletion {
  platform::Folder folder;
  std::vector<std::string> names;
  std::promise<void> done;

  void run() {
    for (const std::string& name : names) (void)folder.remove(name);
    folder = platform::Folder();
  }
};

Result<CachePurge> purge(const std::string& path) {
  const auto deletion = std::make_shared<Deletion>();
  INLAY_ASSIGN(deletion->folder, open_folder(path, false));
  const platform::Folder& folder = deletion->folder;
  INLAY_ASSIGN(const std::vector<CacheFile> files, own_files(folder));
  CachePurge purged{.deleted = deletion->done.get_future()};
  Status moved;
  for (const CacheFile& file : files) {
    const std::string aside = file_name(platform::unique_name(), Kind::purged);
    if (const Status renamed = folder.rename(file.name, aside)) {
      deletion->names.push_back(aside);
      ++purged.files;
      purged.bytes += file.bytes;
    } else if (renamed.error().code != ErrorCode::not_found) {
      moved = platform::cannot(renamed, "remove '", path, '/', file.name, '\'');
    }
  }
  try {
    std::thread deleter([deletion] {
      deletion->run();
      // Whoever has waited may close the shared library that holds this code.
      deletion->done.set_value_at_thread_exit();
    });
    keep_code_for(deleter);
    deleter.detach();
  } catch (const std::system_error&) {
    deletion->run();
    deletion->done.set_value();
  }
  INLAY_TRY(moved);
  return purged;
}

}  // namespace
}  // namespace detail::store

Result<std::vector<CacheEntry>> list_cache(const std::string& folder) {
  return detail::guarded([&] { return detail::store::list(folder); });
}

Result<CachePurge> purge_cache(const std::string& folder) {
  return detail::guarded([&] { return detail::store::purge(folder); });
}

}  // namespace inlay

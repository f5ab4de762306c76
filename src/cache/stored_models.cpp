// The platform's calls for writing a `.inlay` file, and for opening a model by its token.

#include <algorithm>

#include "src/cache/model_archive.hpp"
#include "src/formats/common/siblings.hpp"
#include "src/platform/saving.hpp"

namespace inlay::detail {
namespace store {
namespace {

Status add_extra_files(NamedBlobs& files, const ExtraFiles& added) {
  for (const auto& [name, contents] : added) {
    if (name.empty()) return fail(ErrorCode::invalid_argument, "an extra file needs a name");
    std::erase_if(files, [&name = name](const auto& file) { return file.first == name; });
    files.emplace_back(name, contents);
  }
  return {};
}

/// Those of the source's own file that were made for other options, and still fit its portable graph.
/// Untrusted code is left out, or it would pass for the saver's own.
Pieces other_prepared_sections(const ModelSource& source, const Options& options, const Digest& portable) {
  Pieces kept;
  if (!options.trust_prepared.allows_data() || !source.file || !is_container(*source.file)) return kept;
  const Result<std::vector<Section>> sections = read_sections(source.file);
  const Section* original = sections ? find_section(*sections, SectionKind::portable) : nullptr;
  if (original == nullptr || original->header.digest != portable) return kept;
  for (const Section& section : *sections) {
    const SectionHeader& header = section.header;
    if (header.kind != SectionKind::prepared || header.build != build_id() ||
        header.options == hash_of(options))
      continue;
    Result<Snapshot> snapshot = read_snapshot({&section, 1}, options.operators);
    if (!snapshot) continue;
    if (!options.trust_prepared) snapshot->drop_code();
    if (const Result<Pieces> copy = write_snapshot(*snapshot, header.options)) kept.add(*copy);
  }
  return kept;
}

Status needs_model(const Status& why) {
  if (why.error().code == ErrorCode::out_of_memory) return why;
  return fail(ErrorCode::not_found, "the model cannot be loaded from its token alone: ", why.error().message);
}

}  // namespace
}  // namespace store

Status save_model(const ModelSource& source, const Options& options, const std::string& path,
                  const ExtraFiles& extra_files, const std::function<Status(Archive&)>& prepare) {
  using namespace store;
  if (!is_path(path))
    return fail(ErrorCode::invalid_argument, "the model cannot be saved to what is no path");
  INLAY_ASSIGN(Portable portable, write_portable(source, options.signature));
  portable.about.format = "inlay";
  INLAY_TRY(add_extra_files(portable.about.extra_files, extra_files));
  INLAY_ASSIGN(Pieces sections, write_about(portable.about));
  sections.add(portable.section);
  if (prepare) {
    ModelArchive archive(source, options, nullptr, true);
    INLAY_TRY(prepare(archive));
    INLAY_ASSIGN(Snapshot snapshot, archive.snapshot());
    const Digest model = digest_of_section(portable.section);
    snapshot.model = to_string(model);
    INLAY_ASSIGN(const Pieces prepared, write_snapshot(snapshot, hash_of(options)));
    sections.add(prepared);
    sections.add(other_prepared_sections(source, options, model));
  }
  return platform::replace_file(path, seal_file(sections).list(), true);
}

Result<ModelSource> open_cached_model(const Options& options) {
  using namespace store;
  const std::shared_ptr<Cache> cache = Cache::open(options);
  if (!cache || !options.cache_token) {
    return fail(ErrorCode::invalid_option,
                "loading from the cache alone needs 'cache.token', and 'cache.dir' or 'cache.fd'");
  }
  const std::string model = token_name(*options.cache_token);
  const Result<std::vector<Section>> sections = cache->read(entry_key(model, options));
  const Result<About> about = sections ? read_about(*sections) : sections.status();
  if (!about) return needs_model(about.status());
  // One open file holds whichever model came last.
  if (about->cache_name != model)
    return needs_model(fail(ErrorCode::not_found, "the entry is another model's"));
  const auto import = [sections = *sections, operators = options.operators](
                          const std::string& signature,
                          const decltype(Options::shapes)& /*already_applied*/) -> Result<ImportedModel> {
    Result<ImportedModel> imported = import_sections(sections, signature, operators);
    if (!imported) return needs_model(imported.status());
    return imported;
  };
  return ModelSource{.name = about->name,
                     .import = [import, signature = options.signature] { return import(signature, {}); },
                     .import_signature = import,
                     .only_cached = true,
                     .siblings = make_sibling_weights()};
}

}  // namespace inlay::detail

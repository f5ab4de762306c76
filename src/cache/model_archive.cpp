#include "src/cache/model_archive.hpp"

#include <algorithm>
#include <set>

#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/log.hpp>

#include "src/formats/common/model_file.hpp"

namespace inlay::detail {
namespace store {
namespace {

template <class... Pieces>
Status stale(const Pieces&... pieces) {
  return fail(ErrorCode::unsupported, pieces...);
}

Status check_fit(const SectionHeader& header, std::uint64_t options_hash) {
  if (header.build != build_id()) return stale("it was made by another build of Inlay");
  return header.options == options_hash ? Status() : stale("it was made with other options");
}

Result<std::string> in_digits(const Result<Digest>& digest) {
  INLAY_TRY(digest);
  return to_string(*digest);
}

}  // namespace

Digest entry_key(const std::string& model, const Options& options) {
  std::set<std::string> shapes;
  for (const auto& [input, shape] : options.shapes) shapes.insert(text(input.size(), ':', input, shape));
  // The build and the devices are checked inside the entry, so that a stale one is explained and replaced.
  std::string key = text(model, ' ', hash_of(options), ' ', options.trust_prepared.allows_data(),
                         bool{options.trust_prepared}, ' ');
  for (const std::string& shape : shapes) key += shape;
  return digest_of(bytes_of(key));
}

std::string token_name(const CacheToken& token) {
  std::string name = "token";
  for (const std::uint8_t byte : token) name += text(' ', int{byte});
  return name;
}

ModelArchive::ModelArchive(const ModelSource& source, const Options& options, std::shared_ptr<Cache> cache,
                           bool saving)
    : source_(source),
      options_(options),
      options_hash_(hash_of(options)),
      cache_(std::move(cache)),
      saving_(saving) {
  if (!options.trust_prepared.allows_data() || !source.file || !is_container(*source.file)) return;
  if (Result<std::vector<Section>> sections = read_sections(source.file)) sections_ = std::move(*sections);
}

void ModelArchive::note(std::string_view what, const Status& failure) {
  const std::string reason = text(what, ": ", failure.error().message);
  if (std::find(reasons_.begin(), reasons_.end(), reason) != reasons_.end()) return;
  log_line(LogLevel::info, reason);
  reasons_.push_back(reason);
}

std::optional<ImportedModel> ModelArchive::recall() {
  if (std::exchange(origin_, Origin::entry) == Origin::nothing && cache_) {
    Result<ImportedModel> model = guarded([&] { return recall_entry(); });
    if (model) return std::move(*model);
    reject(model.error());
  }
  origin_ = Origin::section;
  // Each attempt costs as much as a load.
  constexpr std::size_t most_reasons = 8;
  while (next_section_ < sections_.size() && reasons_.size() < most_reasons) {
    const std::size_t index = next_section_++;
    if (sections_[index].header.kind != SectionKind::prepared) continue;
    Result<ImportedModel> model = guarded([&] { return recall_section(index); });
    if (model) return std::move(*model);
    reject(model.error());
  }
  return std::nullopt;
}

void ModelArchive::reject(const Error& why) {
  attempt_ = nullptr;
  mapping_ = nullptr;
  note(origin_ == Origin::entry ? "the cache was not used" : "a prepared section was not used", why);
}

Result<std::shared_ptr<ModelFile>> ModelArchive::file_at(const std::string& location) const {
  if (location.empty()) return source_.file;
  if (source_.open_external) return source_.open_external(location);
  return stale("the model has external data, and was not loaded by path");
}

/// As Snapshot::files has it.
Result<std::string> ModelArchive::describe_file(const std::string& location) const {
  INLAY_ASSIGN(const auto file, file_at(location));
  if (!file) return identify_graph();
  INLAY_ASSIGN(const std::string hash, in_digits(file->digest()));
  INLAY_ASSIGN(const std::string stamp, in_digits(file->stamp()));
  return hash + ' ' + stamp;
}

/// Two trainings of one network can differ in their external data alone, and must not share an entry. What
/// this cannot find without an import is checked inside the entry.
Result<std::string> ModelArchive::identify_file() const {
  INLAY_ASSIGN(const std::set<std::string> locations, source_.external_locations());
  INLAY_ASSIGN(std::string name, in_digits(source_.file->digest()));
  for (const std::string& location : locations) {
    const auto file = file_at(location);
    const Result<std::string> hash = file ? in_digits((*file)->digest()) : file.status();
    if (!hash) break;
    name += ' ' + *hash;
  }
  return "file " + name;
}

Result<std::string> ModelArchive::identify_graph() const {
  INLAY_ASSIGN(const Portable portable, write_portable(source_, options_.signature));
  return "graph " + to_string(digest_of_section(portable.section));
}

Result<std::string> ModelArchive::identify_model() const {
  if (options_.cache_token) return token_name(*options_.cache_token);
  return source_.file ? identify_file() : identify_graph();
}

Result<ImportedModel> ModelArchive::recall_entry() {
  INLAY_ASSIGN(model_, identify_model());
  key_ = entry_key(model_, options_);
  INLAY_ASSIGN(const std::vector<Section> sections, cache_->read(key_));
  INLAY_ASSIGN(const About about, read_about(sections));
  const Section* prepared = find_section(sections, SectionKind::prepared);
  // Which kinds there are, and in what order, is under no hash until each section is checked.
  const auto after = std::span(sections).subspan(prepared != nullptr ? prepared - sections.data() : 0);
  const auto is_addition = [](const Section& section) {
    return section.header.kind == SectionKind::addition;
  };
  if (prepared == nullptr || !std::all_of(after.begin() + 1, after.end(), is_addition))
    return fail(ErrorCode::invalid_model, "the file is damaged: a section is of the wrong kind");
  if (const Status fits = check_fit(prepared->header, options_hash_); !fits) {
    INLAY_TRY(prepared->read());
    return fits;
  }
  INLAY_ASSIGN(Snapshot snapshot, read_snapshot(after, options_.operators));
  INLAY_ASSIGN(const std::size_t method, about.find_method(options_.signature));
  if (snapshot.model != model_) return stale("it was made from another model");
  INLAY_TRY(check_files(snapshot.files));
  mark_ = {prepared->offset, prepared->header.digest};
  return follow(std::move(snapshot), about, method, *prepared);
}

Status ModelArchive::check_files(const TextPairs& files) const {
  const bool has_token = options_.cache_token.has_value();
  if (source_.only_cached) return {};
  if (has_token && files.empty()) return stale("it does not say which model its token was given to");
  for (const auto& [location, known] : files) {
    const Result<std::shared_ptr<ModelFile>> file = file_at(location);
    // With a token, the entry does without external data that is not at hand.
    if (has_token && !file) continue;
    INLAY_TRY(file);
    if (has_token && *file) {
      INLAY_ASSIGN(const std::string stamp, in_digits((*file)->stamp()));
      if (known.ends_with(stamp)) {
        (*file)->expect(digest_from_digits(known));
        continue;
      }
    }
    INLAY_ASSIGN(const std::string hash, *file ? in_digits((*file)->digest()) : identify_graph());
    if (known.starts_with(hash)) continue;
    return location.empty() ? stale("its token was given to another model")
                            : stale("the external data in '", location, "' has changed");
  }
  return {};
}

Result<ImportedModel> ModelArchive::recall_section(std::size_t index) {
  INLAY_TRY(check_fit(sections_[index].header, options_hash_));
  if (source_.file->reads_copies() && sections_[index].header.size / 2 > memory_limit_of(options_))
    return stale("reading it would pass the limit on memory");
  INLAY_ASSIGN(const About about, read_about(sections_));
  INLAY_ASSIGN(const std::size_t method, about.find_method(options_.signature));
  INLAY_ASSIGN(Snapshot snapshot, read_snapshot(std::span(sections_).subspan(index), options_.operators));
  const Section* portable = find_section(sections_, SectionKind::portable);
  if (portable == nullptr || snapshot.model != to_string(portable->header.digest))
    return stale("it was made from another model");
  // A file names no other file.
  snapshot.files.clear();
  rebuilds_code_ = !options_.trust_prepared && snapshot.drop_code();
  return follow(std::move(snapshot), about, method, sections_[index]);
}

ImportedModel ModelArchive::follow(Snapshot snapshot, const About& about, std::size_t method,
                                   const Section& section) {
  ImportedModel model = about.describe(method);
  about_ = About::of(source_.name, model);
  model.signature = snapshot.signature;
  model.metadata = snapshot.metadata;
  model.defaults = snapshot.defaults;
  model.graph = snapshot.graph;
  mapping_ = section.file->reads_copies() ? nullptr : section.file->read()->owner;
  attempt_ = std::make_unique<Attempt>(std::move(snapshot), true);
  return model;
}

void ModelArchive::record(ImportedModel& rewritten) {
  origin_ = Origin::source;
  attempt_ = nullptr;
  if (model_.empty() && !saving_) return;
  const Status recording = guarded([&]() -> Status {
    // Shape rules can tell more the second time, and the back ends must see the same graph in every load.
    INLAY_ASSIGN(Graph as_loaded, as_if_stored(rewritten.graph));
    Snapshot snapshot{.graph = std::move(rewritten.graph),
                      .signature = rewritten.signature,
                      .metadata = rewritten.metadata,
                      .defaults = rewritten.defaults};
    rewritten.graph = std::move(as_loaded);
    for (const std::string& location : rewritten.external_files) {
      if (saving_) break;
      INLAY_ASSIGN(const std::string description, describe_file(location));
      snapshot.files.emplace_back(location, description);
    }
    about_ = About::of(source_.name, rewritten);
    attempt_ = std::make_unique<Attempt>(std::move(snapshot), false);
    return {};
  });
  if (!recording) note("the prepared model cannot be stored", recording);
}

Status ModelArchive::write_entry() {
  Snapshot& snapshot = attempt_->gather();
  snapshot.model = model_;
  if (options_.cache_token && !source_.only_cached) {
    INLAY_ASSIGN(const std::string description, describe_file({}));
    snapshot.files.emplace(snapshot.files.begin(), std::string(), description);
  }
  Portable portable{about_};
  if (options_.cache_token) {
    // With the token alone there is no other source, should the model have to be prepared again.
    INLAY_ASSIGN(portable, write_portable(source_, options_.signature));
  }
  portable.about.cache_name = model_;
  INLAY_ASSIGN(Pieces sections, write_about(portable.about));
  sections.add(portable.section);
  INLAY_ASSIGN(const Pieces prepared, write_snapshot(snapshot, options_hash_));
  mark_ = {sizeof(FileHeader) + sections.size(), digest_of_section(prepared)};
  sections.add(prepared);
  Status written = cache_->write(key_, sections);
  if (source_.file && !source_.file->reads_copies()) release_pages(source_.file->read()->owner);
  return written;
}

void ModelArchive::commit(ModelInfo& info) {
  if (saving_) return;
  const bool hit = origin_ == Origin::entry;
  if (hit || (origin_ == Origin::section && !cache_)) reasons_.clear();
  const bool rebuilt = origin_ == Origin::section && rebuilds_code_;
  if (rebuilt)
    note("the file's GPU programs were built again", stale("they are run only if 'trust_prepared' is true"));
  if (attempt_) {
    bool stored = hit;
    if (!hit && !model_.empty()) {
      const Status written = guarded([&] { return write_entry(); });
      if (!written) note("the entry was not written", written);
      stored = written.ok();
    }
    const auto append = [cache = cache_, key = key_, mark = mark_](const std::string& backend,
                                                                   const Items& items) {
      const Result<Pieces> section = write_addition(backend, items);
      const Status added = section ? cache->append(key, mark, *section) : section.status();
      if (!added) log_line(LogLevel::info, "the cache entry was not added to: ", added.error().message);
    };
    attempt_->hand_over(stored ? Attempt::Appender(append) : nullptr);
    if (attempt_->has_uploaded()) release_pages(mapping_);
  }
  info.cache = !cache_ ? CacheUse::off : hit ? CacheUse::hit : CacheUse::miss;
  info.precompiled = origin_ == Origin::section && !rebuilt;
  for (const std::string& reason : reasons_)
    info.cache_reason += (info.cache_reason.empty() ? "" : "; ") + reason;
}

Result<Snapshot> ModelArchive::snapshot() {
  if (attempt_) return std::move(attempt_->gather());
  return fail(ErrorCode::unsupported, reasons_.empty() ? "the model was not prepared" : reasons_.back());
}

}  // namespace store

std::unique_ptr<Archive> open_archive(const ModelSource& source, const Options& options) {
  std::shared_ptr<store::Cache> cache = store::Cache::open(options);
  if (!cache && !(source.file && store::is_container(*source.file))) return nullptr;
  return std::make_unique<store::ModelArchive>(source, options, std::move(cache), false);
}

}  // namespace inlay::detail

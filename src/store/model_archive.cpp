#include "src/store/model_archive.hpp"

#include <algorithm>
#include <set>

#include <inlay/support/guarded.hpp>
#include <inlay/support/log.hpp>

#include "src/core/importers.hpp"
#include "src/core/mapped_file.hpp"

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

std::string hash_file(const SharedBytes& file) {
  will_read(file);
  std::string hash = to_string(digest_of(file.bytes));
  release_pages(file.owner);
  return hash;
}

}  // namespace

Digest entry_key(const std::string& model, const Options& options) {
  std::set<std::string> shapes;
  for (const auto& [input, shape] : options.shapes) shapes.insert(text(input.size(), ':', input, shape));
  // The build and the devices are checked inside the entry, so that a stale one is explained and replaced.
  std::string key = text(model, ' ', hash_of(options), ' ');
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
  if (!options.trust_prepared || !is_container(source.file.bytes)) return;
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

Result<std::string> ModelArchive::external_hash(const std::string& location) {
  if (const auto known = external_hashes_.find(location); known != external_hashes_.end())
    return known->second;
  if (!source_.open_external) return stale("the model has external data, and was not loaded by path");
  INLAY_ASSIGN(const SharedBytes file, source_.open_external(location));
  return external_hashes_[location] = hash_file(file);
}

/// Two trainings of one network can differ in their external data alone, and must not share an entry. What
/// this cannot find without an import is checked inside the entry.
std::string ModelArchive::identify_file() {
  const auto locations =
      is_container(source_.file.bytes) ? std::set<std::string>() : weight_locations(source_.file);
  std::string name = "file " + hash_file(source_.file);
  for (const std::string& location : locations) {
    const Result<std::string> hash = external_hash(location);
    if (!hash) break;
    name += ' ' + *hash;
  }
  return name;
}

Result<std::string> ModelArchive::identify_model() {
  if (options_.cache_token) return token_name(*options_.cache_token);
  if (source_.file.owner) return identify_file();
  INLAY_ASSIGN(const Portable portable, write_portable(source_));
  return "graph " + to_string(digest_of_section(portable.section));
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
    INLAY_TRY(prepared->check());
    return fits;
  }
  INLAY_ASSIGN(Snapshot snapshot, read_snapshot(after, options_.operators));
  INLAY_ASSIGN(const std::size_t method, about.find_method(options_.signature));
  const auto model_bytes = std::ssize(source_.file.bytes);
  if (snapshot.model != model_) return stale("it was made from another model");
  if (model_bytes != 0 && snapshot.model_bytes != 0 && snapshot.model_bytes != model_bytes)
    return stale("its token was given to a model of another size");
  INLAY_TRY(check_external_files(snapshot.external_files));
  mark_ = {static_cast<std::uint64_t>(prepared->contents.bytes.data() - sections[0].contents.bytes.data()) +
               sizeof(FileHeader),
           prepared->header.digest};
  return follow(std::move(snapshot), about, method, *prepared);
}

Status ModelArchive::check_external_files(const TextPairs& files) {
  if (options_.cache_token) {
    // Not read, but held for when the model is imported again. The entry does without them.
    for (const auto& [location, hash] : files) {
      if (source_.open_external) (void)source_.open_external(location);
    }
    return {};
  }
  for (const auto& [location, hash] : files) {
    INLAY_ASSIGN(const std::string found, external_hash(location));
    if (found != hash) return stale("the external data in '", location, "' has changed");
  }
  return {};
}

Result<ImportedModel> ModelArchive::recall_section(std::size_t index) {
  INLAY_TRY(check_fit(sections_[index].header, options_hash_));
  INLAY_ASSIGN(const About about, read_about(sections_));
  INLAY_ASSIGN(const std::size_t method, about.find_method(options_.signature));
  INLAY_ASSIGN(Snapshot snapshot, read_snapshot(std::span(sections_).subspan(index), options_.operators));
  const Section* portable = find_section(sections_, SectionKind::portable);
  if (portable == nullptr || snapshot.model != to_string(portable->header.digest))
    return stale("it was made from another model");
  // A file names no other file.
  snapshot.external_files.clear();
  return follow(std::move(snapshot), about, method, sections_[index]);
}

ImportedModel ModelArchive::follow(Snapshot snapshot, const About& about, std::size_t method,
                                   const Section& section) {
  ImportedModel model = about.describe(method);
  about_ = About::of(source_.name, model);
  model.graph = snapshot.graph;
  mapping_ = section.contents.owner;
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
    Snapshot snapshot{.graph = std::move(rewritten.graph)};
    rewritten.graph = std::move(as_loaded);
    for (const auto& [location, file] : rewritten.external_files) {
      if (saving_) break;
      INLAY_ASSIGN(const std::string hash, options_.cache_token ? std::string() : external_hash(location));
      snapshot.external_files.emplace_back(location, hash);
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
  snapshot.model_bytes = std::ssize(source_.file.bytes);
  Portable portable{about_};
  if (options_.cache_token) {
    // With the token alone there is no other source, should the model have to be prepared again.
    INLAY_ASSIGN(portable, write_portable(source_));
  }
  portable.about.cache_name = model_;
  INLAY_ASSIGN(Pieces sections, write_about(portable.about));
  sections.add(portable.section);
  INLAY_ASSIGN(const Pieces prepared, write_snapshot(snapshot, options_hash_));
  mark_ = {sizeof(FileHeader) + sections.size(), digest_of_section(prepared)};
  sections.add(prepared);
  Status written = cache_->write(key_, sections);
  release_pages(source_.file.owner);
  return written;
}

void ModelArchive::commit(ModelInfo& info) {
  if (saving_) return;
  const bool hit = origin_ == Origin::entry;
  if (hit || (origin_ == Origin::section && !cache_)) reasons_.clear();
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
  info.precompiled = origin_ == Origin::section;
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
  if (!cache && !store::is_container(source.file.bytes)) return nullptr;
  return std::make_unique<store::ModelArchive>(source, options, std::move(cache), false);
}

}  // namespace inlay::detail

// The commands for what is stored: `compile`, `cache list` and `cache purge`.

#include <cstdio>
#include <ctime>

#include <inlay/cache.hpp>

#include "src/cli/commands.hpp"
#include "src/cli/files.hpp"
#include "src/cli/job.hpp"
#include "src/cli/progress.hpp"
#include "src/cli/reports.hpp"
#include "src/cli/table.hpp"
#include "src/platform/paths.hpp"

namespace inlay::cli {
namespace {

Result<SaveOptions> read_save_options(const Arguments& arguments) {
  constexpr std::size_t size_limit = std::size_t{1} << 30;
  SaveOptions options{.prepared = !arguments.portable_only};
  for (const InputFile& extra : arguments.extra_files) {
    INLAY_ASSIGN(InputStream stream, InputStream::open(extra.path));
    INLAY_ASSIGN(const std::string contents, stream.read_up_to(size_limit));
    if (contents.size() == size_limit)
      return fail(ErrorCode::limit_exceeded, "'", extra.path, "' is too large for an extra file");
    const std::span bytes = std::as_bytes(std::span(contents));
    options.extra_files.emplace_back(extra.name, std::vector(bytes.begin(), bytes.end()));
  }
  return options;
}

std::string format_time(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  const std::tm* const local = std::localtime(&seconds);
  char letters[32];
  return {letters, local != nullptr ? std::strftime(letters, sizeof letters, "%Y-%m-%d %H:%M:%S", local) : 0};
}

bool is_same_file(const std::string& first, const std::string& second) {
  const auto a = detail::platform::status_of(first);
  const auto b = detail::platform::status_of(second);
  return a && b && a->identity == b->identity && a->size == b->size && a->modified == b->modified;
}

}  // namespace

Status compile(const Arguments& arguments) {
  INLAY_ASSIGN(const SaveOptions contents, read_save_options(arguments));
  INLAY_ASSIGN(Options options, read_options(arguments));
  INLAY_ASSIGN(const Inputs inputs, read_inputs(arguments.inputs));
  plan_for(inputs, options);
  INLAY_ASSIGN(const Job job, load_job(arguments.model, options, inputs, MissingInputs::leave));
  if (job.model.info().format != "inlay" && is_same_file(arguments.model, arguments.output_file))
    return fail(ErrorCode::invalid_argument, "'", arguments.output_file,
                "' is the model itself, and would be lost");
  {
    const Progress progress("Writing " + arguments.output_file);
    INLAY_TRY(job.model.save(arguments.output_file, contents));
  }
  const std::string prepared =
      contents.prepared ? ", prepared for " + describe_placement(job.model.info()) : "";
  const auto written = detail::platform::status_of(arguments.output_file);
  std::printf("Wrote %s: %s%s\n", arguments.output_file.c_str(),
              format_bytes(written ? written->size : 0).c_str(), prepared.c_str());
  return {};
}

Status cache_list(const Arguments& arguments) {
  INLAY_ASSIGN(const std::vector<CacheEntry> entries, list_cache(arguments.cache_dir));
  if (arguments.json) {
    std::fputs(to_json(entries).c_str(), stdout);
    return {};
  }
  Table table({"Model", numbers("Size"), "Last used", "File", "Problem"});
  std::uint64_t bytes = 0;
  for (const CacheEntry& entry : entries) {
    table.add({shortened(entry.model), format_bytes(entry.bytes), format_time(entry.last_used), entry.file,
               entry.problem});
    bytes += entry.bytes;
  }
  if (!entries.empty()) table.print();
  std::printf("%zu %s, %s\n", entries.size(), entries.size() == 1 ? "entry" : "entries",
              format_bytes(bytes).c_str());
  return {};
}

Status cache_purge(const Arguments& arguments) {
  INLAY_ASSIGN(const CachePurge purge, purge_cache(arguments.cache_dir));
  purge.deleted.wait();
  if (arguments.json) {
    std::fputs(to_json(purge).c_str(), stdout);
  } else {
    std::printf("Removed %zu %s, %s\n", purge.files, purge.files == 1 ? "file" : "files",
                format_bytes(purge.bytes).c_str());
  }
  return {};
}

}  // namespace inlay::cli

#include "src/platform/file.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

namespace inlay::detail::platform {

Status error_from(int number) {
  const ErrorCode code = number == ENOENT   ? ErrorCode::not_found
                         : number == ENOMEM ? ErrorCode::out_of_memory
                                            : ErrorCode::io;
  return fail(code, std::generic_category().message(number));
}

Status system_error() { return error_from(errno); }

Result<FileStatus> File::regular_status() const {
  INLAY_ASSIGN(const FileStatus facts, status());
  if (facts.kind == FileStatus::Kind::regular) return facts;
  return facts.kind == FileStatus::Kind::folder ? error_from(EISDIR)
                                                : fail(ErrorCode::io, "not a regular file");
}

Result<std::size_t> File::read_at(std::uint64_t offset, std::span<std::byte> to) const {
  // macOS refuses to read 2 GiB at once, and Windows 4.
  constexpr std::size_t most = std::size_t{1} << 30;
  std::size_t filled = 0;
  while (filled < to.size()) {
    INLAY_ASSIGN(const std::size_t count,
                 read_some(offset + filled, to.subspan(filled, std::min(to.size() - filled, most))));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

Status File::write_at(std::uint64_t offset, std::span<const Bytes> pieces) const {
  std::uint64_t size = 0;
  for (const Bytes piece : pieces) size += piece.size();
  // Large writes that start on such a boundary let the page cache use large pages, which map faster.
  constexpr std::size_t chunk = std::size_t{2} << 20;
  std::vector<std::byte> gathered;
  gathered.reserve(std::min<std::uint64_t>(chunk, size));
  for (Bytes piece : pieces) {
    while (!piece.empty()) {
      const Bytes part = piece.first(std::min(piece.size(), chunk - gathered.size()));
      gathered.insert(gathered.end(), part.begin(), part.end());
      piece = piece.subspan(part.size());
      if (gathered.size() < chunk) continue;
      INLAY_TRY(write_all(offset, gathered));
      offset += chunk;
      gathered.clear();
    }
  }
  return write_all(offset, gathered);
}

}  // namespace inlay::detail::platform

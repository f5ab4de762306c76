#pragma once

#include <string>
#include <vector>

#include "src/platform/file.hpp"

namespace inlay::detail::platform {

/// An open folder, or the working directory. Links in it are never followed to files.
class Folder {
 public:
  struct Item {
    std::string name;
    FileStatus status;
  };
  struct Replacement {
    std::string name;
    /// The name that it has until it is whole. It is locked while it is written.
    std::string draft;
    /// For its owner alone. Otherwise it gets the permissions of the file that it replaces, or the usual
    /// ones.
    bool is_private = false;
    /// Whether it must survive a power cut.
    bool durable = false;
  };

  Folder() = default;
  explicit Folder(File opened) : file_(std::move(opened)) {}

  static Result<Folder> open(const std::string& path);
  /// Makes one folder, for its owner alone. Gives false if something has the name already.
  static Result<bool> make_private(const std::string& path);

  Result<File> open_file(const std::string& name, bool writes = false) const;
  /// Its regular files.
  Result<std::vector<Item>> list() const;
  Status remove(const std::string& name) const;
  Status rename(const std::string& from, const std::string& to) const;
  /// Sets a file's times to now, to the nanosecond: the file system's own clock is coarser.
  void touch(const std::string& name) const;
  /// Readers see the old file or the new, never a part. The error is a whole sentence.
  Status replace(const Replacement& replacement, std::span<const Bytes> contents) const;

 private:
  int handle() const;

  File file_;
};

}  // namespace inlay::detail::platform

#pragma once

#include <filesystem>
#include <string>

#include "src/platform/saving.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/system.hpp"

namespace inlay::test {

/// A new folder that is removed with all in it.
class Folder {
 public:
  Folder() { REQUIRE(std::filesystem::create_directory(path_)); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { remove_tree(path_.string()); }

  std::string operator/(const std::string& name) const { return (path_ / name).generic_string(); }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("inlay-test-" + detail::platform::unique_name());
};

}  // namespace inlay::test

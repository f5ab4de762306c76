#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "tests/support/catch.hpp"

namespace inlay::test {

/// An empty folder that goes with the test.
struct ScratchFolder {
  ScratchFolder() { REQUIRE(mkdtemp(path.data()) != nullptr); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "inlay-XXXXXX";
};

}  // namespace inlay::test

#pragma once

#include <string>
#include <vector>

namespace inlay::cli {

struct InputFile {
  std::string name;
  std::string path;
};

/// The parsed command line. Each command reads the fields that its own flags set.
struct Arguments {
  std::string model;
  /// JSON, or "@" and the name of a file that holds it.
  std::string options;
  bool verbose = false;
  std::vector<InputFile> inputs;
  bool make_up_inputs = false;
  std::string output_dir;
  int repeat = 1;
  /// 0 means as many as fit in `seconds`.
  int runs = 0;
  double seconds = 2;
  bool resident = false;
  bool open_first = false;
  bool json = false;
  bool all_steps = false;
  std::string dot_file;
  std::string trace_file;
  std::string measured_backend;
  std::string output_file;
  std::vector<InputFile> extra_files;
  bool portable_only = false;
  std::string cache_dir;
};

}  // namespace inlay::cli

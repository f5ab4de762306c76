#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace inlay::cli {

struct InputFile {
  std::string name;
  std::string path;
};

struct GenerateArguments {
  std::string prompt_file;
  int count = 0;
  std::vector<std::int64_t> stop_tokens;
  std::optional<std::int64_t> padding;
  std::optional<float> temperature;
  int top_k = 0;
  float top_p = 1;
  std::optional<std::uint64_t> seed;
  int max_length = 0;
  std::string logits_file;
  std::string force_file;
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
  /// For a decoder: the tokens before a timed run, and those in it. 0 where they are not given.
  int context = 0;
  int tokens = 0;
  GenerateArguments generate;
  bool resident = false;
  bool open_first = false;
  bool json = false;
  bool all_steps = false;
  std::string dot_file;
  std::string trace_file;
  std::string measured_backend;
  bool checks_devices = false;
  /// The back ends and the kernel families to check. With none of a kind, all are.
  std::vector<std::string> checked_names;
  std::string output_file;
  std::vector<InputFile> extra_files;
  bool portable_only = false;
  std::string cache_dir;
};

}  // namespace inlay::cli

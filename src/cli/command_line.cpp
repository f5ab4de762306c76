// Parses the command line. CLI11 is slow to compile, so nothing else lives here.

#include "src/cli/command_line.hpp"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <exception>
#include <iterator>
#include <limits>
#include <string>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <inlay/detail/support/process.hpp>
#include <inlay/detail/support/suggestion.hpp>
#include <inlay/detail/support/version.hpp>

#include "src/cli/commands.hpp"
#include "src/cli/help.hpp"

namespace inlay::cli {
namespace {

constexpr int exit_refusal = 1;
constexpr int exit_usage = 2;

/// "; did you mean 'word'?", if it is only a slip away.
std::string nearest(const std::string& given, const std::vector<std::string>& words) {
  const auto is_near = [&](const std::string& word) {
    return detail::edit_distance(given, word) <= 2 || (given.size() > 3 && word.starts_with(given));
  };
  std::vector<std::string> close;
  std::copy_if(words.begin(), words.end(), std::back_inserter(close), is_near);
  return detail::suggestion(given, close);
}

/// Plainer words than CLI11's for the usual mistakes in one command's arguments; empty for any other.
std::string describe_mistake(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    flags.push_back(option->get_name());
    if (option->count() > 1 && option->get_expected_max() == 1 &&
        option->get_multi_option_policy() == CLI::MultiOptionPolicy::Throw)
      return flags.back() + " is given more than once";
  }
  std::vector<std::string> commands;
  for (const CLI::App* inner : command.get_subcommands({})) commands.push_back(inner->get_name());
  const std::string choices = "; the commands are " + detail::quoted_list(commands);

  std::vector<std::string> strays = command.remaining();
  std::erase(strays, "--");
  if (strays.empty())
    return commands.empty() || !command.get_subcommands().empty() ? "" : "a command is missing" + choices;
  if (strays[0].starts_with('-')) {
    const std::string flag = strays[0].substr(0, strays[0].find('='));
    return "unknown flag '" + flag + "'" + nearest(flag, flags);
  }
  if (commands.empty()) return "unexpected argument '" + strays[0] + "'";
  const std::string hint = nearest(strays[0], commands);
  return "unknown command '" + strays[0] + "'" + (hint.empty() ? choices : hint);
}

class CommandLine {
 public:
  CommandLine() {
    app_.allow_windows_style_options(false);  // A path may start with a slash there too.
    app_.set_version_flag("--version", std::string("inlay ") + version());
    app_.footer(help::overview);
    app_.group("Commands");
    app_.get_formatter()->column_width(26);
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    app_.get_formatter()->label("Positionals", "Arguments");
    app_.require_subcommand(0, 1);
    describe_run();
    describe_generate();
    describe_bench();

    CLI::App& inspecting =
        add_model_command("inspect", inspect, help::inspect, "Show signature, memory and placement");
    add_json_flag(inspecting);
    add_text(inspecting, "--dot", arguments_.dot_file, "FILE", "Draw the steps as a Graphviz graph");

    CLI::App& profiling =
        add_model_command("profile", profile, help::profile, "Show time, GFLOP/s and GB/s per step");
    add_text(profiling, "--trace", arguments_.trace_file, "FILE", "Write a trace that Perfetto opens");
    add_decoder_flags(profiling);

    add_model_command("verify", verify, help::verify,
                      "Name the first node that differs from the reference back end")
        .add_flag("--all", arguments_.all_steps, "List the error of every step");

    describe_compile();
    describe_cache();

    CLI::App& listing =
        add_command(app_, "devices", devices, help::devices, "List each back end's devices and capabilities");
    add_options_flag(listing);
    add_json_flag(listing);
    add_text(listing, "--measure", arguments_.measured_backend, "ID",
             "Time each element type on this back end, or on 'all'");
    CLI::Option* const check =
        listing
            .add_flag("--check", arguments_.checks_devices, "Test each kernel family against the reference")
            ->excludes("--measure");
    listing
        .add_option("--only", arguments_.checked_names, "Check only this back end or family; may be repeated")
        ->option_text("NAME")
        ->needs(check);

    add_command(app_, "schema", schema, help::schema, "Print the JSON Schema of the options, for editors");
  }

  int execute(int argc, char** argv) {
    // CLI11 takes the words in reverse. `inlay help run` means `inlay run --help`.
    std::vector<std::string> words(std::reverse_iterator(argv + argc), std::reverse_iterator(argv + 1));
    if (!words.empty() && words.back() == "help") {
      words.pop_back();
      words.insert(words.begin(), "--help");
    }
    try {
      app_.parse(words);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      report_usage_error(error);
      return exit_usage;
    }
    if (chosen_ == nullptr) {
      std::fputs(app_.help().c_str(), stderr);
      return exit_usage;
    }
    Status status = chosen_(arguments_);
    const bool printed = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    if (status && !printed) status = fail(ErrorCode::io, "cannot write to standard output");
    if (status) return 0;
    std::fprintf(stderr, "inlay: %s\n", to_string(status.error()).c_str());
    return exit_refusal;
  }

 private:
  using Command = Status (*)(const Arguments&);

  void report_usage_error(const CLI::ParseError& error) const {
    const CLI::App* command = &app_;
    std::string name = "inlay";
    std::string mistake = describe_mistake(*command);
    while (!command->get_subcommands().empty()) {
      command = command->get_subcommands().front();
      name += ' ' + command->get_name();
      if (mistake.empty()) mistake = describe_mistake(*command);
    }
    std::fprintf(stderr, "inlay: %s\nRun `%s --help` for usage.\n",
                 mistake.empty() ? error.what() : mistake.c_str(), name.c_str());
  }

  void describe_run() {
    CLI::App& command =
        add_model_command("run", run, help::run, "Run a model, and write or summarise its outputs");
    add_output_dir(command);
    add_count(command, "--repeat", arguments_.repeat, "Run N times, carrying state; give the last outputs");
    command.add_flag("--make-up-inputs", arguments_.make_up_inputs, "Make up the inputs that are not given");
  }

  void describe_generate() {
    GenerateArguments& flags = arguments_.generate;
    CLI::App& command =
        add_model_command("generate", generate, help::generate, "Continue a prompt of token ids");
    command.add_option("--prompt", flags.prompt_file, "The ids: a vector, or a row for each prompt")
        ->required()
        ->option_text("IDS.npy");
    add_count(command, "--new", flags.count, "Make N more tokens");
    command.get_option("--new")->required();
    constexpr auto most_id = std::numeric_limits<std::int64_t>::max();
    const std::string an_id = "a token id";
    const auto add_stops = [&flags, an_id](const CLI::results_t& words) {
      for (const std::string& word : words)
        flags.stop_tokens.push_back(read_number<std::int64_t>("--stop", word, 0, most_id, an_id));
      return true;
    };
    command.add_option("--stop", add_stops, "End after this token; repeat for each")
        ->take_all()
        ->option_text("ID");
    add_number(command, "--temperature", flags.temperature, "T",
               "Draw tokens at random; 0 takes the likeliest", 0.0F, std::numeric_limits<float>::max(),
               "a number from 0 up");
    add_number(command, "--top-k", flags.top_k, "K", "Draw among the K likeliest; 0 means all", 0,
               std::numeric_limits<int>::max(), "a whole number");
    add_number(command, "--top-p", flags.top_p, "P", "Draw among the fewest that have this probability",
               std::numeric_limits<float>::min(), 1.0F, "a number above 0, up to 1");
    add_number(command, "--seed", flags.seed, "N", "Make the draws repeatable", std::uint64_t{0},
               std::numeric_limits<std::uint64_t>::max(), "a whole number");
    add_number(command, "--pad", flags.padding, "ID", "Leave this id out at both ends of each prompt",
               -most_id, most_id, an_id);
    add_count(command, "--max-length", flags.max_length, "Hold the context to N tokens");
    add_text(command, "--logits", flags.logits_file, "FILE.npy", "Write the logits of each new token");
    add_text(command, "--force", flags.force_file, "IDS.npy", "Take these as the new tokens, to score them");
    add_json_flag(command);
  }

  void add_decoder_flags(CLI::App& command) {
    add_count(command, "--context", arguments_.context,
              "For a decoder: the tokens before a run (default 128)");
    add_count(command, "--tokens", arguments_.tokens, "For a decoder: the tokens in a run (default 1)");
  }

  void describe_bench() {
    CLI::App& command =
        add_model_command("bench", bench, help::bench, "Time warm runs, making up missing inputs");
    add_count(command, "--runs", arguments_.runs, "Time exactly N runs");
    add_number(command, "--seconds", arguments_.seconds, "S",
               "Otherwise, time runs for this long (default 2)", 0.0, 3600.0, "a number from 0 to 3600");
    command.add_flag("--resident", arguments_.resident, "Keep inputs and outputs on the device");
    command.add_flag("--open-first", arguments_.open_first,
                     "Open the devices before the load, and time that apart");
    add_decoder_flags(command);
    add_json_flag(command);
    add_output_dir(command);
  }

  void describe_compile() {
    CLI::App& command = add_model_command("compile", compile, help::compile,
                                          "Prepare a model ahead of time, as a .inlay file");
    command.add_option("-o,--output", arguments_.output_file, "The file to write")
        ->required()
        ->option_text("FILE.inlay");
    const auto add_extras = [this](const CLI::results_t& pairs) {
      for (const std::string& pair : pairs) {
        const std::size_t split = pair.find('=');
        const bool named = split != std::string::npos;
        arguments_.extra_files.push_back(
            {named ? pair.substr(0, split) : std::string(detail::file_name_of(pair)),
             named ? pair.substr(split + 1) : pair});
      }
      return true;
    };
    command.add_option("--extra", add_extras, "A file to carry along, such as labels; repeat for each")
        ->take_all()
        ->option_text("[NAME=]FILE");
    command.add_flag("--portable", arguments_.portable_only, "Leave out what is prepared for this machine");
  }

  void describe_cache() {
    CLI::App& group = *app_.add_subcommand("cache", "List or purge a cache folder");
    group.footer(help::cache);
    group.require_subcommand(1);
    const auto add = [&](const char* name, Command command, const char* description) {
      CLI::App& app = add_command(group, name, command, help::cache, description);
      app.add_option("DIR", arguments_.cache_dir, "The folder that cache.dir names")
          ->required()
          ->option_text(" ");
      add_json_flag(app);
    };
    add("list", cache_list, "List and check the entries, most recently used first");
    add("purge", cache_purge, "Remove Inlay's files, and no others");
  }

  CLI::App& add_command(CLI::App& parent, const char* name, Command command, const char* examples,
                        const char* description) {
    CLI::App& app = *parent.add_subcommand(name, description);
    app.footer(examples);
    app.callback([this, command] { chosen_ = command; });
    return app;
  }

  CLI::App& add_model_command(const char* name, Command command, const char* examples,
                              const char* description) {
    CLI::App& app = add_command(app_, name, command, examples, description);
    add_options_flag(app);
    app.add_option("MODEL", arguments_.model, "An ONNX, TFLite or .inlay file")->required()->option_text(" ");
    const auto add_inputs = [this](const CLI::results_t& pairs) {
      for (const std::string& pair : pairs) add_input(pair);
      return true;
    };
    app.add_option("--input", add_inputs, "An input, by the model's name for it; repeat for each")
        ->take_all()
        ->option_text("NAME=FILE.npy");
    app.add_flag("--verbose", arguments_.verbose, "Print the library's whole log, and not just its warnings");
    return app;
  }

  void add_input(const std::string& pair) {
    const std::size_t split = pair.rfind('=');
    if (split == std::string::npos || split + 1 == pair.size()) {
      throw CLI::ValidationError("--input", "expected NAME=FILE.npy, not '" + pair + "'");
    }
    const InputFile input{pair.substr(0, split), pair.substr(split + 1)};
    for (const InputFile& earlier : arguments_.inputs) {
      if (earlier.name == input.name)
        throw CLI::ValidationError("--input", "'" + input.name + "' is given twice");
    }
    arguments_.inputs.push_back(input);
  }

  void add_options_flag(CLI::App& command) {
    add_text(command, "--options", arguments_.options, "JSON|@FILE",
             "The runtime's options; `inlay schema` lists them");
  }

  void add_json_flag(CLI::App& command) {
    command.add_flag("--json", arguments_.json, "Print one JSON object");
  }

  void add_output_dir(CLI::App& command) {
    add_text(command, "--output-dir", arguments_.output_dir, "DIR", "Write DIR/output_0.npy and so on");
  }

  static void add_text(CLI::App& command, const char* flag, std::string& value, const char* kind,
                       const char* description) {
    command.add_option(flag, value, description)->option_text(kind);
  }

  static void add_count(CLI::App& command, const char* flag, int& value, const char* description) {
    add_number(command, flag, value, "N", description, 1, std::numeric_limits<int>::max(),
               "a whole number above 0");
  }

  /// CLI11 would take "010" for octal, and "nan" for a number in any range.
  template <class Number>
  static Number read_number(const char* flag, const std::string& word, Number least, Number most,
                            const std::string& expected) {
    Number value{};
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || end != word.data() + word.size() || !(value >= least && value <= most))
      throw CLI::ValidationError(flag, "expected " + expected + ", not '" + word + "'");
    return value;
  }

  template <class Field, class Number>
  static void add_number(CLI::App& command, const char* flag, Field& value, const char* kind,
                         const char* description, Number least, Number most, const std::string& expected) {
    const auto read = [=, &value](const std::string& word) {
      value = read_number(flag, word, least, most, expected);
    };
    command.add_option_function<std::string>(flag, read, description)->option_text(kind);
  }

  CLI::App app_{"Runs ONNX and TFLite models on the CPU or an OpenCL GPU.", "inlay"};
  Arguments arguments_;
  Command chosen_ = nullptr;
};

}  // namespace

int execute(int argc, char** argv) {
  try {
    return CommandLine().execute(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "inlay: %s\n", error.what());
    return exit_refusal;
  }
}

}  // namespace inlay::cli

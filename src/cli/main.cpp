// Parses the command line. CLI11 is slow to compile, so nothing else lives here.

#include <cstdio>
#include <exception>
#include <limits>
#include <string>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <inlay/version.hpp>

#include "src/cli/commands.hpp"

namespace inlay::cli {
namespace {

constexpr int exit_refusal = 1;
constexpr int exit_usage = 2;

constexpr const char* examples = R"(Examples:
  inlay inspect net.onnx
  inlay run net.onnx --input image=cat.npy --output-dir out
  inlay bench net.tflite --options '{"cpu": {"threads": 2}}'
  inlay profile net.onnx --options '{"backends": ["opencl"]}' --trace trace.json
  inlay compile net.onnx -o net.inlay --extra labels.txt

`inlay COMMAND --help` lists a command's flags.
The exit status is 0 on success, 1 for a refusal and 2 for a usage error.)";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("inlay ") + version());
    app_.footer(examples);
    app_.require_subcommand(0, 1);
    describe_run();
    describe_bench();
    describe_compile();
    describe_cache();

    CLI::App& inspecting = add_model_command("inspect", inspect, "Show signature, memory and placement");
    add_json_flag(inspecting);
    add_text(inspecting, "--dot", arguments_.dot_file, "FILE", "Draw the steps as a Graphviz graph");

    CLI::App& profiling = add_model_command("profile", profile, "Show time, GFLOP/s and GB/s per step");
    add_text(profiling, "--trace", arguments_.trace_file, "FILE", "Write a trace that Perfetto opens");

    add_model_command("verify", verify, "Name the first node that differs from the reference back end")
        .add_flag("--all", arguments_.all_steps, "List the error of every step");

    CLI::App& listing = add_command("devices", devices, "List each back end's devices and capabilities");
    add_json_flag(listing);
    add_text(listing, "--measure", arguments_.measured_backend, "ID",
             "Time each element type on this back end, or on 'all'");
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      std::fprintf(stderr, "inlay: %s\nRun with --help for usage.\n", error.what());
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

  void describe_run() {
    CLI::App& command = add_model_command("run", run, "Run a model, and write or summarise its outputs");
    add_output_dir(command);
    add_count(command, "--repeat", arguments_.repeat, "Run N times, carrying state; give the last outputs");
    command.add_flag("--make-up-inputs", arguments_.make_up_inputs, "Make up the inputs that are not given");
  }

  void describe_bench() {
    CLI::App& command = add_model_command("bench", bench, "Time warm runs, making up missing inputs");
    add_count(command, "--runs", arguments_.runs, "Time exactly N runs");
    command.add_option("--seconds", arguments_.seconds, "Otherwise, time runs for this long (default 2)")
        ->check(CLI::Range(0.0, 3600.0))
        ->option_text("S");
    command.add_flag("--resident", arguments_.resident, "Keep inputs and outputs on the device");
    command.add_flag("--open-first", arguments_.open_first,
                     "Open the devices before the load, and time that apart");
    add_json_flag(command);
    add_output_dir(command);
  }

  void describe_compile() {
    CLI::App& command =
        add_model_command("compile", compile, "Prepare a model ahead of time, as a .inlay file");
    command.add_option("-o,--output", arguments_.output_file, "The file to write")
        ->required()
        ->option_text("FILE.inlay");
    const auto add_extras = [this](const CLI::results_t& pairs) {
      for (const std::string& pair : pairs) {
        const std::size_t split = pair.find('=');
        const bool named = split != std::string::npos;
        arguments_.extra_files.push_back(
            {named ? pair.substr(0, split) : pair.substr(pair.find_last_of('/') + 1),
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
    group.footer("");
    group.require_subcommand(1);
    const auto add = [&](const char* name, Command command, const char* description) {
      CLI::App& app = *group.add_subcommand(name, description);
      app.callback([this, command] { chosen_ = command; });
      app.add_option("DIR", arguments_.cache_dir, "The folder that cache.dir names")
          ->required()
          ->option_text(" ");
      add_json_flag(app);
    };
    add("list", cache_list, "List and check the entries, most recently used first");
    add("purge", cache_purge, "Remove Inlay's files, and no others");
  }

  CLI::App& add_command(const char* name, Command command, const char* description) {
    CLI::App& app = *app_.add_subcommand(name, description);
    app.footer("");
    app.callback([this, command] { chosen_ = command; });
    add_text(app, "--options", arguments_.options, "JSON|@FILE", "Options of the runtime and its back ends");
    return app;
  }

  CLI::App& add_model_command(const char* name, Command command, const char* description) {
    CLI::App& app = add_command(name, command, description);
    app.add_option("MODEL", arguments_.model, "An ONNX, TFLite or .inlay file")->required()->option_text(" ");
    const auto add_inputs = [this](const CLI::results_t& pairs) {
      for (const std::string& pair : pairs) add_input(pair);
      return true;
    };
    app.add_option("--input", add_inputs, "An input, by the model's name for it; repeat for each")
        ->take_all()
        ->option_text("NAME=FILE.npy");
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
    command.add_option(flag, value, description)
        ->check(CLI::Range(1, std::numeric_limits<int>::max()))
        ->option_text("N");
  }

  CLI::App app_{"Runs ONNX and TFLite models on the CPU or an OpenCL GPU.", "inlay"};
  Arguments arguments_;
  Command chosen_ = nullptr;
};

}  // namespace
}  // namespace inlay::cli

int main(int argc, char** argv) {
  try {
    return inlay::cli::CommandLine().execute(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "inlay: %s\n", error.what());
    return inlay::cli::exit_refusal;
  }
}

#pragma once

// What `--help` says after the flags. The tests run each line that starts with "  inlay".

namespace inlay::cli::help {

inline constexpr const char* overview = R"(Examples:
  inlay inspect net.onnx
  inlay run net.onnx --input image=cat.npy --output-dir out
  inlay bench net.onnx --options '{"cpu": {"threads": 2}}'
  inlay compile net.onnx -o net.inlay

`inlay COMMAND --help` gives a command's flags and more examples.
The exit status is 0 on success, 1 for a refusal and 2 for a usage error.)";

inline constexpr const char* run = R"(Examples:
  inlay run net.onnx --make-up-inputs
  inlay run net.onnx --input image=cat.npy --output-dir out
  inlay run net.onnx --input image=cat.npy --options @options.json

`inlay inspect MODEL` gives the inputs' names, types and shapes.)";

inline constexpr const char* generate = R"(Examples:
  inlay generate decoder.onnx --prompt ids.npy --new 20
  inlay generate decoder.onnx --prompt ids.npy --new 20 --temperature 0.8 --top-p 0.9 --seed 1 --stop 2 --json

Ids go in and come out; a tokeniser turns them into text. --input gives an encoder's output.)";

inline constexpr const char* bench = R"(Examples:
  inlay bench net.onnx --options '{"cpu": {"threads": 2}}'
  inlay bench net.onnx --options '{"shapes": {"image": [8, 3, 224, 224]}}' --runs 100 --json
  inlay bench net.onnx --options '{"backends": ["opencl"], "precision": "fp16"}' --resident)";

inline constexpr const char* inspect = R"(Examples:
  inlay inspect net.onnx
  inlay inspect net.onnx --options '{"backends": ["opencl"]}' --dot net.dot
  inlay inspect net.onnx --input image=cat.npy --json)";

inline constexpr const char* profile = R"(Examples:
  inlay profile net.onnx
  inlay profile net.onnx --options '{"backends": ["opencl"]}' --trace trace.json)";

inline constexpr const char* verify = R"(Examples:
  inlay verify net.onnx --input image=cat.npy
  inlay verify net.onnx --options @options.json --all)";

inline constexpr const char* compile = R"(Examples:
  inlay compile net.onnx -o net.inlay --extra labels.txt
  inlay compile net.onnx -o net.inlay --options '{"backends": ["opencl"], "opencl": {"tuning": "fast"}}'

Every command takes the result as its MODEL.)";

inline constexpr const char* cache = R"(Examples:
  inlay inspect net.onnx --options '{"cache": {"dir": "prepared"}}'
  inlay cache list prepared
  inlay cache purge prepared)";

inline constexpr const char* devices = R"(Examples:
  inlay devices
  inlay devices --options '{"opencl": {"device": "any"}}' --json
  inlay devices --measure cpu
  inlay devices --check --only cpu --only attention)";

inline constexpr const char* schema = R"(Examples:
  inlay schema > options.schema.json

An editor then completes and checks a file of options that has
  "$schema": "options.schema.json")";

}  // namespace inlay::cli::help

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include <inlay/detail/backend/settings.hpp>

namespace inlay::detail::options {

/// An option of a built-in back end: one of some words, of which the first is the default; a whole number
/// from 0, its default, to `most`; or, with neither, any text.
struct BackendOption {
  std::string_view backend;
  std::string_view key;
  std::string_view meaning;
  std::array<std::string_view, 5> listed;
  std::int64_t most = 0;
  /// Set if other text is allowed too, beside the words and the numbers.
  bool takes_any_text = false;
  bool bears_on_preparing = true;

  std::span<const std::string_view> words() const {
    return {listed.begin(), std::find(listed.begin(), listed.end(), "")};
  }
  int choice(Settings& settings) const { return settings.choice(key, words()); }
  std::int64_t integer(Settings& settings) const { return settings.integer(key, 0, 0, most); }
};

inline constexpr BackendOption cpu_threads{
    .backend = "cpu",
    .key = "threads",
    .meaning =
        "How many threads compute, the caller included. 0 takes the "
        "count from the big cores in the affinity mask, and the container's quota.",
    .most = 1024,
    .bears_on_preparing = false};
inline constexpr BackendOption cpu_gemm{
    "cpu",
    "gemm",
    "Whose kernels compute convolutions and matrix products. `\"auto\"` takes Inlay's own, except where "
    "tuning finds XNNPACK's faster.",
    {"auto", "own", "xnnpack"}};
inline constexpr BackendOption cpu_tuning{
    "cpu",
    "tuning",
    "How long to time Inlay's float kernels against XNNPACK's. `\"fast\"` takes up to 10 s.",
    {"off", "fast", "full"}};
inline constexpr BackendOption cpu_tuning_file{"cpu", "tuning_file",
                                               "A file of tunings to read, and to add to when tuning is on."};
inline constexpr BackendOption cpu_isa{
    "cpu", "isa", "The highest instruction set to use.", {"auto", "baseline", "avx2", "avx512", "amx"}};

inline constexpr BackendOption opencl_device{
    .backend = "opencl",
    .key = "device",
    .meaning =
        "`\"gpu\"`, `\"any\"` (which also takes a CPU driver such as PoCL), an index, or part of a name.",
    .listed = {"gpu", "any"},
    .most = 99,
    .takes_any_text = true};
inline constexpr BackendOption opencl_gemm{
    "opencl",
    "gemm",
    "Whose kernels compute matrix products. `\"auto\"` takes CLBlast for large plain ones, where it suits "
    "the device. `\"portable\"` keeps every device to the plain OpenCL 1.2 kernels and launches.",
    {"auto", "own", "clblast", "portable"}};
inline constexpr BackendOption opencl_builds{
    .backend = "opencl",
    .key = "builds",
    .meaning =
        "When the fastest kernels are compiled, if there is no cache. On NVIDIA's driver, `\"auto\"` lets a "
        "model "
        "answer while they are built in the background. `\"load\"` has the load wait for them.",
    .listed = {"auto", "load"},
    .bears_on_preparing = false};
inline constexpr BackendOption opencl_tuning{
    "opencl",
    "tuning",
    "How long to search for faster kernels. `\"auto\"` takes about 2 s, once, if there is a cache and Inlay "
    "has no timings of such a device. `\"fast\"` takes about 10 s.",
    {"auto", "off", "fast", "full"}};
inline constexpr BackendOption opencl_tuning_file{
    "opencl", "tuning_file", "A file of tunings to read, and to add to when tuning is on."};

inline constexpr const BackendOption* backend_options[] = {
    &cpu_threads,   &cpu_gemm,    &cpu_tuning,    &cpu_tuning_file, &cpu_isa,
    &opencl_device, &opencl_gemm, &opencl_builds, &opencl_tuning,   &opencl_tuning_file};

}  // namespace inlay::detail::options

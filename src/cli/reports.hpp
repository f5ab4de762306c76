#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/inlay.hpp>

namespace inlay {
struct CacheEntry;
struct CachePurge;
}  // namespace inlay

namespace inlay::cli {

struct BenchFigures {
  double open_seconds = 0;
  double load_seconds = 0;
  double first_run_seconds = 0;
  double fastest_seconds = 0;
  double median_seconds = 0;
  double p99_seconds = 0;
  std::size_t runs = 0;
  std::uint64_t peak_rss_bytes = 0;
  /// What the runtime, the load and the first run added to the process's peak.
  std::uint64_t added_rss_bytes = 0;
  CacheUse cache = CacheUse::off;
  std::string cache_reason;
};

struct GenerateFigures {
  /// The new ones, by row.
  std::vector<std::vector<std::int64_t>> tokens;
  double load_seconds = 0;
  double prompt_seconds = 0;
  double token_seconds = 0;
  std::uint64_t peak_rss_bytes = 0;
};

/// A StepReport that outlives its call.
struct TimedStep {
  std::string name;
  std::string op;
  std::string backend;
  std::string algorithm;
  double start_seconds = 0;
  double seconds = 0;
  double operations = 0;
  double bytes = 0;
};

/// How one family of kernels did on one device.
struct Checked {
  static constexpr std::string_view agrees = "agrees", differs = "differs", failed = "failed",
                                    declined = "declined";

  std::string family;
  std::string_view outcome = agrees;
  std::optional<double> error;
  /// The algorithms that ran, or why none did.
  std::string detail;
};

struct CheckedDevice {
  DeviceInfo device;
  std::vector<Checked> families;
};

inline const char* name_of(CacheUse use) {
  return use == CacheUse::off ? "off" : use == CacheUse::miss ? "miss" : "hit";
}

inline const char* name_of(MemorySource source) {
  switch (source) {
    case MemorySource::heap:
    case MemorySource::caller_buffer: return "host";
    case MemorySource::device: return "device";
    case MemorySource::dma_buf: return "dma_buf";
    case MemorySource::dma_buf_protected: return "dma_buf_protected";
    case MemorySource::other: break;
  }
  return "other";
}

// Each gives one JSON object and a newline.
std::string to_json(const BenchFigures& figures);
std::string to_json(const GenerateFigures& figures);
std::string to_json(const ModelInfo& info);
std::string to_json(const std::vector<BackendInfo>& backends, const std::vector<DeviceInfo>& devices);
std::string to_json(const std::vector<CheckedDevice>& report);
std::string to_json(const std::vector<CacheEntry>& entries);
std::string to_json(const CachePurge& purge);
/// In the Trace Event format.
std::string to_json(const std::vector<TimedStep>& steps);

}  // namespace inlay::cli

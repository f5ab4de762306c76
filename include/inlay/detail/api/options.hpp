#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <inlay/detail/memory/allocator.hpp>
#include <inlay/detail/support/log_sink.hpp>
#include <inlay/detail/tensor/shape.hpp>
#include <inlay/result.hpp>

namespace inlay {

class Observer;
struct CustomOperator;

enum class Precision : std::uint8_t { fp32, fp16, bf16 };

namespace detail {
inline constexpr std::string_view precision_names[] = {"fp32", "fp16", "bf16"};
}

/// The value of one back-end option.
struct Setting {
  enum class Kind : std::uint8_t { boolean, number, text, list };

  Setting(bool value) : kind(Kind::boolean), number(value ? 1 : 0) {}
  Setting(int value) : kind(Kind::number), number(value) {}
  Setting(double value) : kind(Kind::number), number(value) {}
  Setting(const char* value) : kind(Kind::text), text(value) {}
  Setting(std::string value) : kind(Kind::text), text(std::move(value)) {}
  Setting(std::vector<std::string> value) : kind(Kind::list), list(std::move(value)) {}

  Kind kind;
  double number = 0;
  std::string text;
  std::vector<std::string> list;
};

/// The application's own name for the bytes of one model. It must change whenever they do.
using CacheToken = std::array<std::uint8_t, 32>;

/// How far the prepared sections of a `.inlay` file are trusted. `true` runs their GPU programs, which may be
/// machine code; `false` ignores them altogether. Left unset, the rest is used and the programs are built
/// again.
class Trust {
 public:
  Trust() = default;
  Trust(bool trusted) : given_(trusted) {}

  operator bool() const { return given_.value_or(false); }
  bool is_set() const { return given_.has_value(); }
  bool allows_data() const { return given_.value_or(true); }

 private:
  std::optional<bool> given_;
};

/// An output that each run of a runner hands to the next as an input.
struct StateOption {
  std::string input;
  std::string output;
  /// The state starts as zeros of this shape. Needed only where the model leaves sizes open.
  Shape initial_shape = Shape::unknown_rank();
  /// Without one, the state may not grow.
  Shape max_shape = Shape::unknown_rank();
};

/// A policy for one role on one back end.
struct BackendAllocator {
  std::string backend;
  MemoryRole role = MemoryRole::activations;
  Allocator allocator;
};

/// The options of a runtime or of one model; docs/options.md describes each.
struct Options {
  /// In order of preference.
  std::vector<std::string> backends = {"cpu"};
  /// Whether `cpu`, then `reference`, take the nodes that `backends` leave.
  bool fallback = true;
  /// fp16 lets a back end store and multiply in half precision, and bf16 in bfloat16. Where the hardware has
  /// no such unit, the nearest wider format serves.
  Precision precision = Precision::fp32;
  /// Allows TF32 products.
  bool fast_math = false;
  /// Input shapes to plan at load, by input name.
  std::vector<std::pair<std::string, Shape>> shapes;
  /// Outputs that a runner feeds back as inputs.
  std::vector<StateOption> state;
  /// Which of a TFLite model's signatures to load; empty for its default.
  std::string signature;
  /// Off, the graph runs as it was imported.
  bool rewrite = true;
  /// Paths of shared libraries that hold back ends.
  std::vector<std::string> plugins;
  /// What events, errors and dumps call the model; empty for its file's name.
  std::string name;
  /// Names of tensors inside the model, which become outputs after its own.
  std::vector<std::string> taps;
  /// Where graphs, and the inputs and outputs of every run, are written.
  std::string dump_dir;
  /// How many asynchronous runs may be in flight at once.
  int async_threads = 1;
  /// How many asynchronous runs of each priority may wait.
  int async_queue = 64;
  /// Where prepared models are kept; empty for nowhere.
  std::string cache_dir;
  /// In place of `cache_dir`: an open folder, or an open file that holds one model's entry. -1 for none.
  int cache_fd = -1;
  /// Past this size, the least recently used entries are deleted.
  std::uint64_t cache_max_bytes = std::uint64_t{4} << 30;
  /// Stands for the model in the cache, which then need not hash it.
  std::optional<CacheToken> cache_token;
  /// A load that leaves it unset takes the runtime's, and none can undo a runtime's `false`.
  Trust trust_prepared;
  /// 0 means what the process may use. A load cannot raise its runtime's.
  std::uint64_t memory_limit_bytes = 0;
  /// Options of back ends, under dotted keys such as "cpu.threads". Each back end checks its own at load.
  std::vector<std::pair<std::string, Setting>> settings;
  /// For host memory, where `backend_allocators` names none.
  Allocators allocators;
  /// Policies for one role on one back end.
  std::vector<BackendAllocator> backend_allocators;
  /// Told, in a short line, how long work such as tuning is getting on. May be empty.
  std::function<void(std::string_view)> progress;
  /// Told of each load and each run.
  std::vector<std::shared_ptr<Observer>> observers;
  /// Empty for no log.
  LogSink log;
  /// Custom operators beside those added to the runtime, which they hide.
  std::vector<std::shared_ptr<const CustomOperator>> operators;
  /// Makes the random operators that have no seed of their own repeat their numbers.
  std::optional<std::uint64_t> seed;
  /// Maps the model's files instead of reading them. Nothing may then write to them while the model lives.
  bool map_files = false;
  /// Prepares a decoder for a Generator, in place of Model::run.
  bool generation = false;
  /// fp16 halves a generator's cache, if the model's own is fp32. The others leave it as it is.
  Precision cache_precision = Precision::fp32;

  /// Adds or replaces an entry of `settings`.
  Options& set(std::string key, Setting value);
  /// The last entry of `backend_allocators` for this back end and role, or null.
  const Allocator* allocator_for(std::string_view backend, MemoryRole role) const;
  /// These options with the JSON object laid over them. Empty text changes nothing.
  Result<Options> with(std::string_view json) const;
};

}  // namespace inlay

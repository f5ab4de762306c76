#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/api/model_info.hpp>
#include <inlay/result.hpp>

namespace inlay {

/// One moment of a load or a run. The views last only for the call.
struct Event {
  enum class Kind : std::uint8_t { load, run };

  Kind kind = Kind::load;
  /// The same in the two events of a load or a run, and in no others of this process.
  std::uint64_t instance = 0;
  std::uint64_t model_id = 0;
  std::string_view model;
  /// The signature. Until a load has read the file, the one that was asked for.
  std::string_view method;
  /// The model's own, and what observers made of its extra files. Empty when a load enters.
  std::span<const Metadata::value_type> metadata;
};

/// Hears of each load and each run: on_enter, and then one of on_exit and on_failure, on the same thread.
/// Several threads may call it at once. What it throws is logged and otherwise ignored.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_enter(const Event& /*event*/) {}
  virtual void on_exit(const Event& /*event*/) {}
  virtual void on_failure(const Event& /*event*/, const Error& /*error*/) {}

  /// The names of the extra files that metadata_from() should get.
  virtual std::vector<std::string> wanted_files() { return {}; }
  /// Called before a load exits, if the model has any of the wanted files. The entries join the model's
  /// metadata, replacing those of the same key.
  virtual Metadata metadata_from(const ExtraFiles& /*files*/) { return {}; }
};

}  // namespace inlay

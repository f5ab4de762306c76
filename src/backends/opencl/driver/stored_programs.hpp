#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include <inlay/detail/backend/store.hpp>

#include "src/backends/opencl/driver/programs.hpp"

namespace inlay::detail::opencl {

/// Carries one model's program binaries, and the trials that its device has passed, to and from its store.
/// Any thread may call it.
class StoredPrograms {
 public:
  /// Says, while it lasts, which model this thread is preparing or planning. Programs belong to the context,
  /// which all models share, so nothing else tells whose they are.
  class Work {
   public:
    explicit Work(StoredPrograms* model);
    ~Work();
    Work(const Work&) = delete;
    Work& operator=(const Work&) = delete;

   private:
    StoredPrograms* outer_;
  };
  /// Null outside any Work, and for a model without a store.
  static StoredPrograms* at_work();

  StoredPrograms(const Programs& programs, const DeviceProfile& device, Store& store)
      : programs_(programs), device_(device), store_(store) {}
  ~StoredPrograms();

  /// The stored forms of a program, the quickest to load first.
  std::vector<std::string> binaries(const std::string& key);
  /// There was none that the driver took, so new ones should be stored.
  void refused(const std::string& key);
  void used(const std::string& key, const Program& program);
  /// Stores the programs used since the last call that the store lacks. Best called after a run, as some
  /// drivers finish compiling at the first launch. With none, it costs one atomic load.
  void keep_new();

  bool has_passed(const std::string& trial);
  void passed(const std::string& trial);

 private:
  const Programs& programs_;
  const DeviceProfile& device_;
  Store& store_;
  std::mutex mutex_;
  std::set<std::string> seen_;
  std::set<std::string> refused_;
  std::map<std::string, Program> unstored_;
  std::atomic<bool> has_unstored_ = false;
};

}  // namespace inlay::detail::opencl

#pragma once

#include <cstddef>
#include <string>

#include <inlay/detail/memory/zeros.hpp>
#include <inlay/detail/partition/engine.hpp>
#include <inlay/detail/support/function_ref.hpp>

namespace inlay::detail {

/// Stands between one attempt at preparing a model and its packed weights, to store them or to spare the
/// work.
class Packs {
 public:
  virtual ~Packs() = default;

  /// Before any engine is opened. An error ends the attempt.
  virtual Status attach(Engines& /*engines*/) { return {}; }
  /// The packed weights in host memory: what `make` gives, or gave in an earlier load.
  virtual Result<SharedBytes> get(int engine, const std::string& key, std::size_t bytes,
                                  FunctionRef<Result<SharedBytes>()> make) = 0;
  /// Whether `get` gives that engine stored bytes, whose addresses last as long as this object.
  virtual bool replays(int /*engine*/) const { return false; }
  /// Notes one node that reads these elements only to pack them.
  virtual void only_packed(int /*engine*/, const void* /*elements*/) {}
  /// After the last region. An error ends the attempt.
  virtual Status settle() { return {}; }
  /// Whether nothing will be run, so that no weights need be on a device.
  virtual bool measures() const { return false; }
};

/// For finding out how much memory a model needs.
class MeasuredPacks final : public Packs {
 public:
  Result<SharedBytes> get(int /*engine*/, const std::string& /*key*/, std::size_t bytes,
                          FunctionRef<Result<SharedBytes>()> /*make*/) override {
    return zeros_.take(bytes);
  }
  bool measures() const override { return true; }

 private:
  Zeros zeros_;
};

}  // namespace inlay::detail

#pragma once

#include <string>
#include <utility>

#include <inlay/backend/backend.hpp>

namespace inlay::detail {

/// Stands for a built-in back end that this build lacks, so that one set of options serves every build.
class AbsentBackend final : public Backend {
 public:
  AbsentBackend(std::string id, std::string reason) : id_(std::move(id)), reason_(std::move(reason)) {}

  std::string id() const override { return id_; }

  void check_options(Settings& settings) const override {
    for (const auto& [key, setting] : settings.options().settings) {
      if (key.starts_with(id_ + '.')) settings.find(key.substr(id_.size() + 1));
    }
  }

  std::vector<DeviceInfo> devices() override {
    return {{.backend = id_, .available = false, .reason = reason_}};
  }
  Result<std::unique_ptr<Target>> open(Settings& /*settings*/) override {
    return fail(ErrorCode::unavailable, reason_);
  }

 private:
  std::string id_;
  std::string reason_;
};

}  // namespace inlay::detail

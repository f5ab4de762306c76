#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace inlay {

enum class LogLevel : std::uint8_t {
  debug,
  info,     ///< Worth knowing when a model is slow: a fallback, a cache miss.
  warning,  ///< Something failed, and Inlay went on without it.
};

/// Called from any thread, possibly from several at once.
using LogSink = std::function<void(LogLevel level, std::string_view message)>;

}  // namespace inlay

#pragma once

#include <string>
#include <utility>
#include <vector>

#include <inlay/detail/api/options.hpp>

namespace inlay::detail::hosts {

/// Keys and values, as hosts pass them.
using StringOptions = std::vector<std::pair<std::string, std::string>>;

struct HostOptions {
  Options inlay;
  /// `host.keep`: operators and nodes, under the host's names, that Inlay must not claim.
  std::vector<std::string> keep;
  /// `host.fallback`: whether the host may run any other node.
  bool fallback = true;
};

/// A value is JSON, Python's spelling of it, plain text or a list between commas: the first that its option
/// takes. The key `options` holds a whole JSON object, which the others override.
Result<HostOptions> read_options(const StringOptions& given);

}  // namespace inlay::detail::hosts

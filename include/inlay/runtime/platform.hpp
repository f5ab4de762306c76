#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <inlay/backend/backend.hpp>
#include <inlay/graph/imported_model.hpp>
#include <inlay/support/pages.hpp>

// What needs more than standard C++. The library defines these in src/; <inlay/header_only.hpp> has its own.

namespace inlay::detail {

/// A model that can be imported again, so that a loaded one need not keep its unpacked weights.
struct ModelSource {
  std::string name;
  std::function<Result<ImportedModel>()> import;
};

Result<ModelSource> open_model(const std::string& path, const Options& options);
Result<ModelSource> open_model(std::span<const std::byte> bytes, const Options& options);

/// The built-in back ends other than `reference`, best first as fallbacks.
struct CompiledBackends {
  std::vector<std::shared_ptr<Backend>> all;
  std::vector<std::string> fallbacks;
};
CompiledBackends compiled_backends();

/// The memory that this process may use.
std::uint64_t process_memory_limit();

/// Changes in a forked child, which has lost its parent's threads.
std::int64_t process_id();

}  // namespace inlay::detail

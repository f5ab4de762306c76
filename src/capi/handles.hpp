#pragma once

// What the handles that several files use stand for.

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <inlay/inlay.hpp>

#include "src/capi/call.hpp"

struct InlayValue : inlay::NamedInput {};

struct InlayValues {
  std::vector<InlayValue> values;
  /// The elements of those that are not views of the caller's memory.
  std::vector<std::shared_ptr<void>> storage;
};

struct InlayRunOptions {
  inlay::RunOptions options;
  std::optional<std::chrono::nanoseconds> timeout;
};

struct InlayRuntime {
  inlay::Runtime runtime;
};

struct InlayModel {
  /// Apart from the model, so that a future can name its outputs without keeping the weights alive.
  using Names = std::shared_ptr<const std::vector<std::string>>;

  inlay::Model model;
  Names output_names;
};

namespace inlay::detail::capi {

/// Checks a caller's description of a tensor.
Result<AnyView> describe(const char* name, std::int32_t type, const std::int64_t* shape, std::int32_t rank);
/// The same with its memory.
Result<AnyView> view_of(const char* name, std::int32_t type, const std::int64_t* shape, std::int32_t rank,
                        const void* data, std::uint64_t bytes);

/// Shares the elements.
void append(InlayValues& list, std::string name, const AnyTensor& tensor);

/// For a run that starts now. `options` may be null.
RunOptions starting_now(const InlayRunOptions* options);

Status get_port(const char* what, std::span<const PortInfo> ports, std::uint64_t index,
                const InlayPort** port);

}  // namespace inlay::detail::capi

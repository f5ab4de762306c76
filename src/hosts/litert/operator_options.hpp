#pragma once

#include <string_view>

#include "src/formats/flat/flat_writer.hpp"

namespace inlay::detail::hosts::litert {

/// Whether `write_options` knows the builtin operator of this name. Those that call subgraphs or name
/// resources are not among them, since a delegate is shown neither.
bool can_write_options(std::string_view name);

/// Turns the structure that LiteRT made of an operator's options back into their table. `rank` is that of
/// its first input.
flat::Reference write_options(flat::FlatWriter& writer, std::string_view name, const void* structure,
                              int rank);

}  // namespace inlay::detail::hosts::litert

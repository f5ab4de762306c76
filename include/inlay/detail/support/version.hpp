#pragma once

namespace inlay {

/// Inlay's version, as "major.minor.patch".
constexpr const char* version() { return "0.1.0"; }

}  // namespace inlay

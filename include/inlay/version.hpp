#pragma once

namespace inlay {

/// The linked library's version, as "major.minor.patch".
const char* version();

}  // namespace inlay

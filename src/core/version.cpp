#include <inlay/version.hpp>

namespace inlay {

const char* version() { return INLAY_VERSION; }

}  // namespace inlay

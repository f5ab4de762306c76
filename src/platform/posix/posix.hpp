#pragma once

#include <sys/stat.h>

#include "src/platform/file.hpp"

namespace inlay::detail::platform {

FileStatus status_from(const struct stat& facts);

}  // namespace inlay::detail::platform

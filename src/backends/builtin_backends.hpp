#pragma once

#include <memory>

#include <inlay/backend/backend.hpp>

namespace inlay::detail {

std::shared_ptr<Backend> make_cpu_backend();
std::shared_ptr<Backend> make_opencl_backend();

}  // namespace inlay::detail

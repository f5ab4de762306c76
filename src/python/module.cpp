#include <inlay/detail/support/version.hpp>
#include <nanobind/nanobind.h>

NB_MODULE(_native, module) { module.attr("__version__") = inlay::version(); }

#pragma once

#include <memory>

#include <inlay/plugin.h>
#include <inlay/backend/delegate.hpp>

namespace inlay::detail {

/// `plugin` has been checked, and keeps its library loaded.
std::shared_ptr<Delegate> make_plugin_delegate(std::shared_ptr<const InlayPlugin> plugin);

}  // namespace inlay::detail

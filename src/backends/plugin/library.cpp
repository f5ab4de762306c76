#include <cstddef>

#include <inlay/detail/load/services.hpp>

#include "src/backends/plugin/delegate.hpp"
#include "src/platform/file.hpp"
#include "src/platform/shared_library.hpp"

namespace inlay::detail {
namespace {

/// Where the struct ended when the version was new. Fields added since are read only if it is long enough.
constexpr std::size_t least_struct_size = offsetof(InlayPlugin, types) + sizeof(InlayPlugin::types);

Status check(const InlayPlugin* plugin, const std::string& path) {
  const auto refuse = [&](ErrorCode code, const std::string& why) {
    return fail(code, "the plug-in '", path, "' ", why);
  };
  if (plugin == nullptr) return refuse(ErrorCode::invalid_argument, "gives null from inlay_plugin()");
  if (plugin->abi_version != INLAY_PLUGIN_ABI_VERSION) {
    return refuse(ErrorCode::unsupported,
                  text("was built for version ", plugin->abi_version,
                       " of the plug-in ABI, and this Inlay has version ", INLAY_PLUGIN_ABI_VERSION,
                       "; build it again with this Inlay's <inlay/plugin.h>"));
  }
  if (plugin->struct_size < least_struct_size) {
    return refuse(ErrorCode::invalid_argument,
                  text("gives a struct_size of ", plugin->struct_size, " in place of sizeof(InlayPlugin)"));
  }
  const std::pair<const char*, bool> required[] = {
      {"id", plugin->id != nullptr},           {"supports", plugin->supports != nullptr},
      {"compile", plugin->compile != nullptr}, {"initialize", plugin->initialize != nullptr},
      {"execute", plugin->execute != nullptr}, {"destroy", plugin->destroy != nullptr}};
  for (const auto& [name, present] : required) {
    if (!present) return refuse(ErrorCode::invalid_argument, text("leaves '", name, "' null"));
  }
  return {};
}

}  // namespace

Result<Plugin> load_plugin(const std::string& path) {
  if (path.find('\0') != std::string::npos)
    return fail(ErrorCode::invalid_option, "a path in the option 'plugins' has a zero byte in it");
  INLAY_ASSIGN(const platform::SharedLibrary library,
               platform::cannot(platform::SharedLibrary::open_file(path), "load the plug-in '", path, '\''));
  const auto entry = library.find<decltype(inlay_plugin)>("inlay_plugin");
  if (entry == nullptr) {
    return fail(ErrorCode::invalid_argument, '\'', path,
                "' is not an Inlay plug-in: it does not export the symbol 'inlay_plugin'");
  }
  const InlayPlugin* plugin = entry();
  INLAY_TRY(check(plugin, path));
  return Plugin{make_backend(make_plugin_delegate({library.handle(), plugin})), library.handle().get()};
}

}  // namespace inlay::detail

#pragma once

#include <string>
#include <string_view>

#include <inlay/detail/api/model_info.hpp>
#include <inlay/detail/support/function_ref.hpp>
#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/log.hpp>
#include <inlay/detail/tensor/view.hpp>
#include <inlay/result.hpp>

// The files of the option `dump.dir`. Like those of load/services.hpp, these functions are defined in src/.

namespace inlay::detail {

/// Makes a folder in `parent` that nobody else has, for this user only, and gives its path. It is called
/// `name` as far as that is safe and free.
Result<std::string> make_dump_folder(const std::string& parent, std::string_view name);

// These write into a folder from make_dump_folder. Any text will do for a name.
Status dump_text(const std::string& folder, std::string_view name, std::string_view text);
/// Adds ".npy" to the name.
Status dump_tensor(const std::string& folder, std::string_view name, const AnyView& tensor);
Status dump_picture(const std::string& folder, const ModelInfo& info);

/// A dump that fails only goes to the log.
inline void attempt_dump(FunctionRef<Status()> write) {
  if (const Status written = guarded(write); !written)
    log_line(LogLevel::warning, "the dump is incomplete: ", written.error().message);
}

}  // namespace inlay::detail

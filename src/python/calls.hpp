#pragma once

// What surrounds a call from Python into the library: the GIL, signals, the log and errors.

#include <optional>
#include <string>
#include <string_view>

#include <nanobind/nanobind.h>
#include <inlay/detail/api/model.hpp>
#include <inlay/detail/support/function_ref.hpp>
#include <inlay/detail/support/log_sink.hpp>
#include <inlay/result.hpp>

namespace inlay::python {

namespace nb = nanobind;

/// Surrounds a call of Python's C API that takes the GIL, or runs Python code and so may take it again.
/// Before 3.14, Python ends a daemon thread that wants the GIL during its exit by unwinding its stack, which
/// C++ does not survive. Such a thread sleeps here instead. `call` must not throw.
void enter_python(FunctionRef<void()> call);

nb::object apply_helper(const char* module, const char* name, const nb::tuple& arguments);

/// Calls a function of one of the package's modules, which do whatever need not be fast.
template <class... Arguments>
nb::object call_helper(const char* module, const char* name, const Arguments&... arguments) {
  return apply_helper(module, name, nb::make_tuple(arguments...));
}

/// Names in a model need not be UTF-8. These keep such bytes as `os.fsdecode` does.
nb::object to_text(std::string_view text);
std::string from_text(nb::handle text);

/// Throws the package's exception for a failure.
void check(const Status& status);

/// Runs `work` without the GIL, and then checks it. It stops early if a signal's handler raises.
void call(FunctionRef<Status()> work);

template <class Work>
auto call_for(const Work& work) {
  std::optional<decltype(work().value())> value;
  call([&]() -> Status {
    INLAY_ASSIGN(value, work());
    return {};
  });
  return std::move(*value);
}

/// `timeout` is seconds or None.
RunOptions run_options(nb::handle timeout, StepObserver* observer);

/// Keeps a line until a call ends, since the thread that logs it may not wait for the GIL.
void queue_log_line(LogLevel level, std::string_view line);

/// Marks an object that serves one thread at a time as busy, or throws. The GIL guards the flag.
class Turn {
 public:
  Turn(bool& busy, const char* what);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { busy_ = false; }

 private:
  bool& busy_;
};

// Each adds its part to the module.
void bind_calls(nb::module_& module);
void bind_arrays(nb::module_& module);
nb::class_<Model> bind_models(nb::module_& module);
void bind_runners(nb::module_& module, nb::class_<Model> models);
void bind_generators(nb::module_& module, nb::class_<Model> models);

}  // namespace inlay::python

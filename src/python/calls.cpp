#include "src/python/calls.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/interruption.hpp>

namespace inlay::python {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// The only thread on which Python handles signals.
unsigned long main_thread = 0;
std::atomic<int> calls_in_flight = 0;
std::atomic<bool> exiting = false;

struct LogQueue {
  std::mutex mutex;
  std::vector<std::pair<LogLevel, std::string>> lines;
  std::atomic<bool> has_lines = false;
};
LogQueue& log_queue = *new LogQueue;  // Daemon threads outlive static objects.

void take_gil(PyThreadState* thread) {
  enter_python([thread] { PyEval_RestoreThread(thread); });
}

class WithoutGil final : detail::Interruption {
 public:
  /// Says whether a signal's handler raised, in which case Python's error is set.
  bool run(FunctionRef<Status()> work, Status& outcome) {
    ++calls_in_flight;
    thread_ = PyEval_SaveThread();
    outcome = detail::guarded(work);
    --calls_in_flight;
    take_gil(thread_);
    return raised_;
  }

 private:
  bool poll() override {
    // Taking the GIL from a busy thread costs 5 ms.
    constexpr auto period = 100ms;
    if (!hears_signals_) return exiting;
    const Clock::time_point now = Clock::now();
    if (next_poll_ == Clock::time_point()) next_poll_ = now + period;
    if (now < next_poll_) return false;
    take_gil(thread_);
    raised_ = PyErr_CheckSignals() != 0;
    thread_ = PyEval_SaveThread();
    next_poll_ = Clock::now() + period;
    return raised_;
  }

  const bool hears_signals_ = PyThread_get_thread_ident() == main_thread;
  PyThreadState* thread_ = nullptr;
  Clock::time_point next_poll_;
  bool raised_ = false;
};

void write_log() {
  std::unique_lock lock(log_queue.mutex);
  const auto lines = std::exchange(log_queue.lines, {});
  log_queue.has_lines = false;
  lock.unlock();
  for (const auto& [level, line] : lines)
    call_helper("inlay_runtime._process", "log", static_cast<int>(level), to_text(line));
}

/// Daemon threads must leave the library before a driver's own exit handlers run.
void stop_calls() {
  exiting = true;
  const Clock::time_point end = Clock::now() + 10s;
  while (calls_in_flight != 0 && Clock::now() < end) std::this_thread::sleep_for(1ms);
}

nb::object or_throw(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

}  // namespace

// Inlined into a `noexcept` function, the trap might never be reached.
[[gnu::noinline]] void enter_python(FunctionRef<void()> call) {
  struct Trap {
    bool armed = true;
    ~Trap() {
      while (armed) std::this_thread::sleep_for(1h);
    }
  } trap;
  call();
  trap.armed = false;
}

nb::object apply_helper(const char* module, const char* name, const nb::tuple& arguments) {
  PyObject* made = nullptr;
  enter_python([&] { made = PyImport_ImportModule(module); });
  const nb::object function = or_throw(made).attr(name);
  enter_python([&] { made = PyObject_CallObject(function.ptr(), arguments.ptr()); });
  return or_throw(made);
}

nb::object to_text(std::string_view text) {
  return or_throw(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

std::string from_text(nb::handle text) {
  if (!PyUnicode_Check(text.ptr()))
    check(fail(ErrorCode::invalid_argument, "a name must be a str, not ", Py_TYPE(text.ptr())->tp_name));
  Py_ssize_t size = 0;
  if (const char* letters = PyUnicode_AsUTF8AndSize(text.ptr(), &size))
    return {letters, static_cast<std::size_t>(size)};
  PyErr_Clear();
  const nb::bytes bytes(or_throw(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

void check(const Status& status) {
  if (status) return;
  const Error& error = status.error();
  const nb::object exception =
      call_helper("inlay_runtime._errors", "error_of", to_text(to_string(error.code)), to_text(error.message),
                  to_text(to_string(error)), to_text(error.node), to_text(error.op), to_text(error.shapes),
                  to_text(error.model), to_text(error.method));
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

void call(FunctionRef<Status()> work) {
  Status outcome;
  if (WithoutGil().run(work, outcome)) throw nb::python_error();
  if (log_queue.has_lines) write_log();
  check(outcome);
}

RunOptions run_options(nb::handle timeout, StepObserver* observer) {
  RunOptions options{.step_observer = observer};
  if (timeout.is_none()) return options;
  double seconds = 0;
  if (!nb::try_cast(timeout, seconds) || !(seconds >= 0))
    check(fail(ErrorCode::invalid_argument, "timeout must be None, or a number of seconds from 0 up"));
  const std::chrono::duration<double> bounded(std::min(seconds, 1e9));
  options.deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(bounded);
  return options;
}

void queue_log_line(LogLevel level, std::string_view line) {
  const std::scoped_lock lock(log_queue.mutex);
  log_queue.lines.emplace_back(level, line);
  log_queue.has_lines = true;
}

Turn::Turn(bool& busy, const char* what) : busy_(busy) {
  if (busy) check(fail(ErrorCode::unavailable, "the ", what, " is in use; give each thread its own"));
  busy = true;
}

void bind_calls(nb::module_& module) {
  Py_AtExit(stop_calls);
  module.def("begin_process", [](unsigned long thread) {
    main_thread = thread;
    calls_in_flight = 0;
  });
  module.def("leak", [](nb::handle object) { object.inc_ref(); });
}

}  // namespace inlay::python

#include <inlay/detail/support/threads.hpp>

#include <memory>
#include <new>

#include "src/platform/waiting.hpp"
#include "src/platform/windows/win32.hpp"

namespace inlay::detail {
namespace {

// One for all words, since there are few. WaitOnAddress would be one more library for programs to link.
SRWLOCK sleep_lock = SRWLOCK_INIT;
CONDITION_VARIABLE some_change = CONDITION_VARIABLE_INIT;

struct Pin {
  HMODULE library = nullptr;
  HANDLE thread = nullptr;
};

/// On one of the system's threads, which closes the library only when it has left this code.
void CALLBACK on_thread_end(PTP_CALLBACK_INSTANCE call, void* context, PTP_WAIT wait,
                            TP_WAIT_RESULT /*result*/) {
  const std::unique_ptr<Pin> pin(static_cast<Pin*>(context));
  ::CloseThreadpoolWait(wait);
  ::CloseHandle(pin->thread);
  ::FreeLibraryWhenCallbackReturns(call, pin->library);
}

HANDLE handle_of(std::thread& thread) {
#if defined(WIN_PTHREADS_H)
  return ::pthread_gethandle(thread.native_handle());
#else
  return thread.native_handle();
#endif
}

}  // namespace

// If a step fails, the library stays open for good.
void keep_code_for(std::thread& thread) {
  static const wchar_t inside = 0;
  HMODULE library = nullptr;
  if (::GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, &inside, &library) == FALSE ||
      library == ::GetModuleHandleW(nullptr))
    return;
  std::unique_ptr<Pin> pin(new (std::nothrow) Pin{library});
  HANDLE self = ::GetCurrentProcess();
  if (!pin || ::DuplicateHandle(self, handle_of(thread), self, &pin->thread, SYNCHRONIZE, FALSE, 0) == FALSE)
    return;
  PTP_WAIT wait = ::CreateThreadpoolWait(on_thread_end, pin.get(), nullptr);
  if (wait == nullptr) {
    ::CloseHandle(pin->thread);
    return;
  }
  ::SetThreadpoolWait(wait, pin.release()->thread, nullptr);
}

void platform::wait_while(const std::atomic<std::uint32_t>& word, std::uint32_t value) {
  ::AcquireSRWLockShared(&sleep_lock);
  while (word == value)
    ::SleepConditionVariableSRW(&some_change, &sleep_lock, INFINITE, CONDITION_VARIABLE_LOCKMODE_SHARED);
  ::ReleaseSRWLockShared(&sleep_lock);
}

void platform::wake_all(std::atomic<std::uint32_t>& /*word*/) {
  // Whoever saw the old value is asleep once this has the lock.
  ::AcquireSRWLockExclusive(&sleep_lock);
  ::ReleaseSRWLockExclusive(&sleep_lock);
  ::WakeAllConditionVariable(&some_change);
}

}  // namespace inlay::detail

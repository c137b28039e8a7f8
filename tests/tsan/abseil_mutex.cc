// The prebuilt Abseil does not tell ThreadSanitizer about its mutexes, so everything that they
// guard would seem to race. These definitions come before the library's, tell, and then call it.
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <array>
#include <bit>

#include "absl/synchronization/mutex.h"

extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);

namespace {

// Calls the library's definition of kMethod. On x86-64 a pointer to a method starts with its
// address.
template <auto kMethod, typename Result = void, typename... Arguments>
Result CallLibrary(void* self, Arguments... arguments) {
  static void* const function = [] {
    Dl_info ours;
    dladdr(std::bit_cast<std::array<void*, 2>>(kMethod)[0], &ours);
    return dlsym(RTLD_NEXT, ours.dli_sname);
  }();
  return std::bit_cast<Result (*)(void*, Arguments...)>(function)(self, arguments...);
}

// Spans a call of the library, in which any thread may evaluate a waiter's condition.
class Handover {
 public:
  Handover(absl::Mutex* released, absl::Mutex* acquired) : acquired_(acquired) {
    if (released != nullptr) __tsan_release(released);
    AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
  }
  ~Handover() {
    AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
    if (acquired_ != nullptr) __tsan_acquire(acquired_);
  }

 private:
  absl::Mutex* acquired_;
};

}  // namespace

namespace absl {

using synchronization_internal::KernelTimeout;

// Instrumented code calls this from the destructor, and the library lacks it.
void Mutex::Dtor() {}

void Mutex::lock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const Handover handover(nullptr, this);
  CallLibrary<&Mutex::lock>(this);
}

void Mutex::lock_shared() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const Handover handover(nullptr, this);
  CallLibrary<&Mutex::lock_shared>(this);
}

bool Mutex::try_lock() {
  const bool locked = CallLibrary<&Mutex::try_lock, bool>(this);
  if (locked) __tsan_acquire(this);
  return locked;
}

void Mutex::unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const Handover handover(this, nullptr);
  CallLibrary<&Mutex::unlock>(this);
}

void Mutex::unlock_shared() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const Handover handover(this, nullptr);
  CallLibrary<&Mutex::unlock_shared>(this);
}

bool Mutex::LockWhenCommon(const Condition& cond, KernelTimeout t, bool write) {
  const Handover handover(nullptr, this);
  return CallLibrary<&Mutex::LockWhenCommon, bool>(this, &cond, t, write);
}

bool Mutex::AwaitCommon(const Condition& cond, KernelTimeout t) {
  const Handover handover(this, this);
  return CallLibrary<&Mutex::AwaitCommon, bool>(this, &cond, t);
}

bool CondVar::WaitCommon(Mutex* mutex, KernelTimeout t) {
  const Handover handover(mutex, mutex);
  return CallLibrary<&CondVar::WaitCommon, bool>(this, mutex, t);
}

}  // namespace absl

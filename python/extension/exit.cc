#include "python/extension/exit.h"

#include <pthread.h>
#include <unistd.h>

#include "nanobind/nanobind.h"

namespace opzero::python {
namespace {

namespace nb = nanobind;

// The GIL guards these.
int calls = 0;
bool exit_functions_ran = false;
bool is_ending = false;

thread_local int own_calls = 0;
thread_local bool ends_the_interpreter = false;

void WaitForCalls(void* /*unused*/) noexcept {
  if (!exit_functions_ran) return;  // The list was only cleared, as in a child of multiprocessing.
  is_ending = ends_the_interpreter = true;
  while (calls > own_calls && PyErr_CheckSignals() == 0) {
    const nb::gil_scoped_release no_gil;
    usleep(1000);
  }
  PyErr_Clear();
}

}  // namespace

void WaitForCallsAtExit() {
  // atexit drops a function's arguments after the last function, which may still need threads.
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([](nb::handle) { exit_functions_ran = true; }),
      nb::capsule(&calls, WaitForCalls));
  pthread_atfork(nullptr, nullptr, [] { calls = own_calls; });
}

InCall::InCall() {
  if (is_ending && own_calls == 0 && !ends_the_interpreter) {
    PyEval_SaveThread();
    while (true) pause();
  }
  ++calls;
  ++own_calls;
}

InCall::~InCall() {
  --calls;
  --own_calls;
}

}  // namespace opzero::python

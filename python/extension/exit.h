// Lets the interpreter end while other threads use opzero. Python would stop such a thread by
// unwinding its stack with no GIL, which aborts in C++.
#pragma once

namespace opzero::python {

// Makes the interpreter's end wait for the calls in progress.
void WaitForCallsAtExit();

// One call from Python. A thread that begins one once the interpreter is ending sleeps for good.
class InCall {
 public:
  InCall();
  InCall(const InCall&) = delete;
  InCall& operator=(const InCall&) = delete;
  ~InCall();
};

}  // namespace opzero::python

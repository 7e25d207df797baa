#include "opdev/process/profiler.h"

#include <unistd.h>

#include <algorithm>
#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "opdev/error.h"
#include "opdev/process/process_lock.h"

namespace opzero {
namespace {

using Clock = std::chrono::steady_clock;

// Events go to the file as they come, so a long trace takes no memory.
class TraceFile {
 public:
  explicit TraceFile(const char* path) : path_(path), file_(std::fopen(path, "we"), std::fclose) {
    if (file_ == nullptr) FailOn(errno);
    // A forked child would write out its copy of a stdio buffer.
    std::setvbuf(file_.get(), nullptr, _IONBF, 0);
    pending_ = R"({"displayTimeUnit":"ns","traceEvents":[)";
  }
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile() { Finish(); }

  double Microseconds(Clock::time_point time) const {
    return std::chrono::duration<double, std::micro>(std::max(time, origin_) - origin_).count();
  }

  void Add(const boost::json::object& event) {
    constexpr size_t kFlushBytes = size_t{64} << 10;
    pending_ += std::exchange(separator_, ",\n") + boost::json::serialize(event);
    if (pending_.size() >= kFlushBytes) Flush();
  }

  void NoteError(int error) { error_ = error; }

  void Close() {
    Finish();
    if (error_ != 0) FailOn(error_);
  }

 private:
  void Flush() {
    if (getpid() == process_ && std::fputs(pending_.c_str(), file_.get()) < 0) error_ = errno;
    pending_.clear();
  }

  void Finish() noexcept {
    if (file_ == nullptr) return;
    Flush();
    pending_ = "\n]}\n";
    Flush();
    file_.reset();
  }

  [[noreturn]] void FailOn(int error) const {
    op::FailWith(ACL_ERROR_INVALID_FILE, "cannot write the trace to ", path_, ": ",
                 std::generic_category().message(error));
  }

  std::string path_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  std::string pending_;
  const char* separator_ = "\n";
  Clock::time_point origin_ = Clock::now();
  pid_t process_ = getpid();
  int error_ = 0;
};

// Its destructor completes the trace of a program that never stops the profiler.
constinit std::unique_ptr<TraceFile> trace;
constinit const NativeProfiler* native = nullptr;

}  // namespace

bool RegisterNativeProfiler(const NativeProfiler& profiler) {
  native = &profiler;
  return true;
}

void StartProfiler(const char* trace_path) {
  op::Require(trace_path != nullptr, "tracePath is null");
  {
    const auto lock = LockProcessTables();
    op::Require(trace == nullptr, "the profiler is already running");
    trace = std::make_unique<TraceFile>(trace_path);
    profiling = true;
  }
  if (native != nullptr) native->Start();
}

void StopProfiler() {
  std::unique_ptr<TraceFile> finished;
  {
    const auto lock = LockProcessTables();
    op::Require(trace != nullptr, "the profiler is not running");
    profiling = false;
    finished = std::move(trace);
  }
  if (native != nullptr) native->Stop();
  finished->Close();
}

void TraceSpan::Begin(const char* category, const char* name) {
  category_ = category;
  name_ = name;
  if (native != nullptr) native->Enter(name);
  start_ = Clock::now();
}

void TraceSpan::End() noexcept {
  const Clock::time_point end = Clock::now();
  if (native != nullptr) native->Leave();
  const auto lock = LockProcessTables();
  if (trace == nullptr) return;
  try {
    boost::json::object details;
    if (cache_ != nullptr) details["cache"] = cache_;
    if (bytes_ >= 0) details["bytes"] = bytes_;
    const double start = trace->Microseconds(start_);
    trace->Add({{"name", name_},
                {"cat", category_},
                {"ph", "X"},
                {"ts", start},
                {"dur", trace->Microseconds(end) - start},
                {"pid", getpid()},
                {"tid", gettid()},
                {"args", details}});
  } catch (...) {
    trace->NoteError(ENOMEM);
  }
}

}  // namespace opzero

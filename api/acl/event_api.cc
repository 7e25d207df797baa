#include <memory>
#include <utility>

#include "acl/acl_rt.h"
#include "api/acl/arguments.h"
#include "api/acl/captures.h"
#include "api/acl/devices.h"
#include "api/acl/handle_table.h"
#include "api/acl/queues.h"
#include "opdev/last_error.h"
#include "opdev/process_lock.h"

namespace opzero::runtime {
namespace {

// Where an event was last recorded.
struct Mark {
  bool queued = false;         // Outside any capture, so that the device reaches it.
  void* graph = nullptr;       // Or in this capture, after whose end the event counts as reset.
  std::weak_ptr<Queue> queue;  // Whose faults a wait for the event reports.

  std::shared_ptr<Graph> OpenCapture() const {
    if (graph == nullptr) return nullptr;
    std::shared_ptr<Graph> capture = graphs.TryShare(graph);
    return capture != nullptr && capture->open ? capture : nullptr;
  }
};

class EventState {
 public:
  EventState(int device, bool keeps_time)
      : device_(device),
        keeps_time_(keeps_time),
        event_(ActiveRuntime().CreateEvent(device, keeps_time)) {}

  void Record(Queue& queue) {
    if (queue.device() != device_) {
      op::FailWith(ACL_ERROR_RT_STREAM_CONTEXT, "the event is of device ", device_,
                   " but the stream of device ", queue.device());
    }
    queue.stream().Record(*event_);
    const Graph* capture = queue.capture();
    SetMark(capture != nullptr ? Mark{.graph = capture->handle}
                               : Mark{.queued = true, .queue = queue.weak_from_this()});
  }

  void Reset() { SetMark({}); }

  void HoldBack(Queue& queue, bool may_join_capture) const {
    const Mark mark = GetMark();
    if (const std::shared_ptr<Graph> graph = mark.OpenCapture()) {
      op::Require(may_join_capture, "the default stream cannot wait for a captured event");
      JoinCapture(queue, *graph, *event_);
    } else if (mark.queued && queue.capture() != nullptr) {
      // A graph cannot depend on work outside it; once that is done, no replay needs to.
      event_->Wait();
    } else if (mark.queued) {
      queue.stream().Follow(*event_);
    }
  }

  void Synchronize() const {
    const Mark mark = UncapturedMark();
    if (!mark.queued) return;
    event_->Wait();
    if (const std::shared_ptr<Queue> queue = mark.queue.lock()) ReportFault(queue->TakeFault());
  }

  bool Complete() const { return !UncapturedMark().queued || event_->Reached(); }

  float MillisecondsSince(const EventState& start) const {
    op::Require(start.device_ == device_, "start is of device ", start.device_,
                " but end of device ", device_);
    start.RequireTime("start");
    RequireTime("end");
    if (!start.event_->Reached() || !event_->Reached()) {
      op::FailWith(ACL_ERROR_RT_EVENT_NOT_COMPLETE, "the events have not both been reached yet");
    }
    const float milliseconds = event_->MillisecondsSince(*start.event_);
    if (milliseconds < 0) {
      op::FailWith(ACL_ERROR_RT_EVENT_TIMESTAMP_REVERSAL, "end was reached ", -milliseconds,
                   " ms before start");
    }
    return milliseconds;
  }

 private:
  Mark GetMark() const {
    const auto lock = LockProcessTables();
    return mark_;
  }

  void SetMark(Mark mark) {
    const auto lock = LockProcessTables();
    mark_ = std::move(mark);
  }

  Mark UncapturedMark() const {
    Mark mark = GetMark();
    if (mark.OpenCapture() != nullptr) {
      op::FailWith(ACL_ERROR_RT_STREAM_CONTEXT,
                   "the event was recorded in a capture that has not ended");
    }
    return mark;
  }

  void RequireTime(const char* name) const {
    if (!keeps_time_) {
      op::FailWith(ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, name,
                   " was created without ACL_EVENT_TIME_LINE");
    }
    if (!UncapturedMark().queued) {
      op::FailWith(ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, name, " has not been recorded");
    }
  }

  const int device_;
  const bool keeps_time_;
  const std::unique_ptr<Event> event_;
  Mark mark_;
};

constinit HandleTable<EventState> events("event");

void CreateEvent(aclrtEvent* event, uint32_t flags) {
  aclrtEvent& result = Result(event, "event");
  RequireFlags(flags, ACL_EVENT_SYNC | ACL_EVENT_CAPTURE_STREAM_PROGRESS | ACL_EVENT_TIME_LINE |
                          ACL_EVENT_EXTERNAL);
  const bool keeps_time = (flags & ACL_EVENT_TIME_LINE) != 0;
  result = events.Insert(std::make_shared<EventState>(UseDevice(), keeps_time));
}

}  // namespace

extern "C" {

aclError aclrtCreateEvent(aclrtEvent* event) {
  return Guard(__func__, [&] { CreateEvent(event, ACL_EVENT_TIME_LINE); });
}

aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flags) {
  return Guard(__func__, [&] { CreateEvent(event, flags); });
}

aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t flags) {
  return Guard(__func__, [&] { CreateEvent(event, flags); });
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return Guard(__func__, [&] { events.Erase(event); });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return Guard(__func__, [&] { events[event].Record(QueueOf(stream)); });
}

aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) {
  return Guard(__func__, [&] {
    // Waits that are already queued keep the record they saw, so the stream has nothing to do.
    QueueOf(stream);
    events[event].Reset();
  });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return Guard(__func__, [&] { events[event].HoldBack(QueueOf(stream), stream != nullptr); });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return Guard(__func__, [&] { events[event].Synchronize(); });
}

aclError aclrtQueryEvent(aclrtEvent event, aclrtEventStatus* status) {
  return Guard(__func__, [&] {
    RequireNotNull(status, "status");
    *status = events[event].Complete() ? ACL_EVENT_STATUS_COMPLETE : ACL_EVENT_STATUS_NOT_READY;
  });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return Guard(__func__, [&] {
    RequireNotNull(status, "status");
    *status = events[event].Complete() ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                                       : ACL_EVENT_RECORDED_STATUS_NOT_READY;
  });
}

aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end) {
  return Guard(__func__, [&] {
    float& result = Result(milliseconds, "milliseconds");
    result = events[end].MillisecondsSince(events[start]);
  });
}

}  // extern "C"
}  // namespace opzero::runtime

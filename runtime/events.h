// What stands behind an event's handle.
#pragma once

#include <memory>
#include <utility>

#include "opdev/process/process_lock.h"
#include "runtime/captures.h"
#include "runtime/handle_table.h"
#include "runtime/queues.h"

namespace opzero::runtime {

// Where an event was last recorded.
struct Mark {
  bool queued = false;         // Outside any capture, so that the device reaches it.
  void* graph = nullptr;       // Or in this capture, after whose end the event counts as reset.
  std::weak_ptr<Queue> queue;  // Whose faults a wait for the event reports.

  std::shared_ptr<CapturedGraph> OpenCapture() const {
    if (graph == nullptr) return nullptr;
    std::shared_ptr<CapturedGraph> capture = graphs.TryShare(graph);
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
    const CapturedGraph* capture = queue.capture();
    SetMark(capture != nullptr ? Mark{.graph = capture->handle}
                               : Mark{.queued = true, .queue = queue.weak_from_this()});
  }

  void Reset() { SetMark({}); }

  void HoldBack(Queue& queue, bool may_join_capture) const {
    const Mark mark = GetMark();
    if (const std::shared_ptr<CapturedGraph> graph = mark.OpenCapture()) {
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

inline constinit HandleTable<EventState> events("event");

}  // namespace opzero::runtime

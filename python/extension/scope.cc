#include "python/extension/scope.h"

#include <unordered_map>

namespace opzero::python {
namespace {

struct OpenScopes {
  std::unordered_map<uint64_t, Scope*> by_serial;
  std::unordered_map<PyObject*, Scope*> by_frame;
  uint64_t last_serial = 0;
};

OpenScopes& Opened() {
  static auto& scopes = *new OpenScopes;
  return scopes;
}

// A ContextVar with the serials of the context's scopes, innermost first. Some may have closed, so
// closing need not happen in the same context, and cannot fail.
nb::handle ContextSerials() {
  static const nb::handle kVariable =
      nb::module_::import_("contextvars")
          .attr("ContextVar")("opzero.scopes", nb::arg("default") = nb::tuple())
          .release();
  return kVariable;
}

nb::object SerialsNow() {
  static const nb::handle kGet = nb::object(ContextSerials().attr("get")).release();
  return kGet();
}

nb::object RunningFrame() {
  auto* frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
  return frame == nullptr ? nb::none() : nb::borrow(frame);
}

bool CanSuspend(nb::handle frame) {
  constexpr int kGeneratorOrCoroutine = 0x20 | 0x80 | 0x200;
  return (nb::cast<int>(frame.attr("f_code").attr("co_flags")) & kGeneratorOrCoroutine) != 0;
}

bool EntersABlock(nb::handle frame) {
  if (frame.is_none()) return false;
  const nb::str text = frame.attr("f_code").attr("co_name");
  const std::string_view name = text.c_str();
  return name == "__enter__" || name == "__aenter__" || name == "enter_async_context";
}

// A generator that serves as a context manager yields to the block itself, so it does not count.
nb::object SuspendableCaller() {
  nb::object frame = RunningFrame();
  while (!frame.is_none()) {
    nb::object caller = frame.attr("f_back");
    if (CanSuspend(frame) && !EntersABlock(frame) && !EntersABlock(caller)) return frame;
    frame = std::move(caller);
  }
  return {};
}

}  // namespace

Scope* Scope::Current() {
  Scope* scope = Opened().by_frame.empty() ? nullptr : OfRunningFrame();
  return scope != nullptr || Opened().by_serial.empty() ? scope : OfContext();
}

Scope* Scope::OfRunningFrame() {
  for (nb::object frame = RunningFrame(); !frame.is_none(); frame = frame.attr("f_back")) {
    const auto found = Opened().by_frame.find(frame.ptr());
    if (found != Opened().by_frame.end()) return found->second;
  }
  return nullptr;
}

Scope* Scope::OfContext() {
  for (const nb::handle serial : nb::borrow<nb::tuple>(SerialsNow())) {
    const auto found = Opened().by_serial.find(nb::cast<uint64_t>(serial));
    if (found != Opened().by_serial.end() && found->second->thread_ == std::this_thread::get_id()) {
      return found->second;
    }
  }
  return nullptr;
}

void Scope::Open() {
  const uint64_t serial = ++Opened().last_serial;
  nb::list serials;
  serials.append(serial);
  for (const nb::handle outer : nb::borrow<nb::tuple>(SerialsNow())) {
    if (Opened().by_serial.contains(nb::cast<uint64_t>(outer))) serials.append(outer);
  }
  ContextSerials().attr("set")(nb::tuple(serials));
  thread_ = std::this_thread::get_id();
  Opened().by_serial[serial_ = serial] = this;
}

void Scope::OpenForBlock() {
  frame_ = SuspendableCaller();
  if (!frame_) return Open();
  serial_ = ++Opened().last_serial;
  Opened().by_frame[frame_.ptr()] = this;
}

void Scope::Close() {
  Opened().by_serial.erase(std::exchange(serial_, 0));
  Opened().by_frame.erase(frame_.ptr());
  frame_.reset();
}

}  // namespace opzero::python

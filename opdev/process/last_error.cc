#include "opdev/process/last_error.h"

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "opdev/process/process_lock.h"

namespace opzero {
namespace {

// Fixed storage, so that running out of memory can be reported too.
constexpr size_t kMaxMessageLength = 2047;
thread_local char last_message[kMaxMessageLength + 1];
thread_local aclnnStatus last_status = ACL_SUCCESS;

aclnnStatus Record(aclnnStatus status, std::string_view message) noexcept {
  last_message[message.copy(last_message, kMaxMessageLength)] = '\0';
  return last_status = status;
}

std::vector<std::string>& FaultTexts() {
  static absl::NoDestructor<std::vector<std::string>> texts;
  return *texts;
}

}  // namespace

op::Error CurrentError(std::string_view context) {
  const auto in_context = [&](aclnnStatus status, std::string_view message) {
    return op::Error(status, absl::StrCat(context, ": ", message));
  };
  try {
    throw;
  } catch (const op::Error& error) {
    return in_context(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return in_context(ACL_ERROR_BAD_ALLOC, "out of host memory");
  } catch (const std::exception& error) {
    return in_context(ACL_ERROR_INTERNAL_ERROR, error.what());
  } catch (...) {
    return in_context(ACL_ERROR_INTERNAL_ERROR, "unknown exception");
  }
}

aclnnStatus RecordError(const op::Error& error) noexcept {
  return Record(error.status(), error.what());
}

aclnnStatus RecordCurrentError(std::string_view context) noexcept {
  try {
    return RecordError(CurrentError(context));
  } catch (const std::bad_alloc&) {
    return Record(ACL_ERROR_BAD_ALLOC, "out of host memory");
  }
}

const char* LastErrorMessage() { return last_message; }

aclnnStatus TakeLastErrorStatus() { return std::exchange(last_status, ACL_SUCCESS); }

uint32_t FaultCode(std::string_view text) {
  const auto lock = LockProcessTables();
  std::vector<std::string>& texts = FaultTexts();
  const size_t position = std::ranges::find(texts, text) - texts.begin();
  if (position == texts.size()) texts.emplace_back(text);
  return static_cast<uint32_t>(position + 1);
}

std::string FaultText(uint32_t code) {
  const auto lock = LockProcessTables();
  if (code == 0 || code > FaultTexts().size())
    return absl::StrCat("a kernel reported fault ", code);
  return FaultTexts()[code - 1];
}

}  // namespace opzero

// The one error channel. An Error travels as an exception as far as the nearest level-0 function or
// C function, which turns it into a null result or a status, and a message.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "acl/acl_base.h"

namespace op {

class Error : public std::runtime_error {
 public:
  Error(aclnnStatus status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  aclnnStatus status() const { return status_; }

 private:
  aclnnStatus status_;
};

// The parts of a message are anything that a stream can print.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void FailWith(aclnnStatus status, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(status, message.str());
}

template <typename... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  FailWith(ACLNN_ERR_PARAM_INVALID, parts...);
}

template <typename... Parts>
[[gnu::always_inline]] constexpr void Require(bool condition, const Parts&... parts) {
  if (!condition) [[unlikely]] {
    Fail(parts...);
  }
}

}  // namespace op

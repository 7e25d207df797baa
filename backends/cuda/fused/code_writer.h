#pragma once

#include <string>

#include "absl/strings/str_cat.h"

namespace opzero::cuda {

// Lines of C++, indented by the braces that are open.
class CodeWriter {
 public:
  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&text_, std::string(indent_, ' '), parts..., "\n");
  }

  template <typename... Parts>
  void Open(const Parts&... parts) {
    Line(parts..., " {");
    indent_ += 2;
  }

  void Close(const char* after = "") {
    indent_ -= 2;
    Line("}", after);
  }

  void Else() {
    indent_ -= 2;
    Open("} else");
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t indent_ = 0;
};

}  // namespace opzero::cuda

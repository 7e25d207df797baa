// Arguments that name a mode by a word.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "absl/strings/str_join.h"
#include "operators/common.h"

namespace op {

using Word = Named<const char*>;

// Its position among `words`.
inline int Chosen(Word word, std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, std::string_view(word.value));
  if (found == words.end()) {
    Fail(word.name, " is \"", word.value, "\", but only \"", absl::StrJoin(words, "\", \""),
         "\" is supported");
  }
  return static_cast<int>(found - words.begin());
}

}  // namespace op

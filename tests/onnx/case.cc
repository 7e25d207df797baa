#include "tests/onnx/case.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <stdexcept>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"

namespace onnx_cases {
namespace {

using Fields = std::vector<std::string>;

ref::Dims ParseList(std::string_view text) {
  const Fields entries = absl::StrSplit(text, ',', absl::SkipEmpty());
  ref::Dims list;
  for (const std::string& entry : entries) list.push_back(std::stoll(entry));
  return list;
}

ref::Array ParseArray(aclDataType dtype, std::string_view shape, std::string_view hex) {
  ref::Array array(dtype, ParseList(shape));
  std::string bytes;
  if (!absl::HexStringToBytes(hex, &bytes) || bytes.size() != array.bytes().size()) {
    throw std::runtime_error("a tensor's data does not fit its shape");
  }
  if (!bytes.empty()) std::memcpy(array.element(0), bytes.data(), bytes.size());
  return array;
}

Case Parse(const Fields& fields) {
  Case result = {.name = fields.at(1)};
  for (size_t at = 2; at < fields.size();) {
    const std::string& kind = fields[at++];
    const std::string& name = fields.at(at++);
    const std::string& value = fields.at(at++);
    if (kind == "ints") {
      result.ints[name] = ParseList(value);
    } else if (kind == "text") {
      result.texts[name] = value;
    } else {
      const std::string& hex = fields.at(at++);
      const auto* dtype = std::ranges::find(ref::kAllTypes, name, ref::NameOf);
      if (dtype == ref::kAllTypes.end()) {
        result.foreign_type = name;
      } else {
        (kind == "input" ? result.inputs : result.outputs)
            .push_back(ParseArray(*dtype, value, hex));
      }
    }
  }
  return result;
}

}  // namespace

int64_t Case::Int(const std::string& attribute, int64_t otherwise) const {
  return ints.contains(attribute) ? ints.at(attribute).at(0) : otherwise;
}

std::string Case::Text(const std::string& attribute, const std::string& otherwise) const {
  return texts.contains(attribute) ? texts.at(attribute) : otherwise;
}

ref::Dims Case::Entries(size_t input) const {
  ref::Dims entries(input < inputs.size() ? inputs[input].size() : 0);
  for (int64_t i = 0; i < std::ssize(entries); ++i) entries[i] = inputs[input].GetInteger(i);
  return entries;
}

std::vector<Case> CasesOf(std::string_view op) {
  const char* path = std::getenv("OPZERO_ONNX_CASES");
  std::ifstream file(path != nullptr ? path : "");
  if (!file) throw std::runtime_error("OPZERO_ONNX_CASES does not name a file");
  std::vector<Case> cases;
  for (std::string line; std::getline(file, line);) {
    if (std::string_view(line).substr(0, line.find(' ')) == op) {
      cases.push_back(Parse(absl::StrSplit(line, ' ')));
    }
  }
  return cases;
}

}  // namespace onnx_cases

// One of ONNX's node test cases, as export.py wrote it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tests/reference/array.h"

namespace onnx_cases {

struct Case {
  int64_t Int(const std::string& attribute, int64_t otherwise) const;
  std::string Text(const std::string& attribute, const std::string& otherwise) const;
  // The entries of an integer input; none if it is absent.
  ref::Dims Entries(size_t input) const;

  std::string name;
  std::map<std::string, ref::Dims> ints;
  std::map<std::string, std::string> texts;
  std::vector<ref::Array> inputs;
  std::vector<ref::Array> outputs;
  // The type of a value that was left out, because opzero has no such dtype.
  std::string foreign_type;
};

// From the file that OPZERO_ONNX_CASES names.
std::vector<Case> CasesOf(std::string_view op);

}  // namespace onnx_cases

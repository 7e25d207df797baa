#include "examples/resnet18/checkpoint.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <cmath>
#include <cstring>

#include "examples/resnet18/files.h"

namespace resnet18 {
namespace {

std::string ToString(const Shape& shape, const char* zero) {
  std::string text;
  for (const int64_t length : shape) {
    text += (text.empty() ? "" : ", ") + (length == 0 ? zero : std::to_string(length));
  }
  return "[" + text + "]";
}

}  // namespace

Checkpoint::Checkpoint(std::filesystem::path path)
    : path_(std::move(path)), bytes_(ReadFile(path_)) {
  uint64_t table_size = 0;
  std::memcpy(&table_size, bytes_.data(), std::min(bytes_.size(), sizeof table_size));
  if (bytes_.size() < sizeof table_size || table_size > bytes_.size() - sizeof table_size) {
    throw FileError(path_, "it is truncated, or is not a safetensors file");
  }
  const size_t start = sizeof table_size + table_size;
  try {
    const boost::json::value table =
        boost::json::parse(std::string_view(bytes_).substr(sizeof table_size, table_size));
    for (const auto& [name, fields] : table.as_object()) {
      if (name == "__metadata__") continue;
      const auto begin = fields.at("data_offsets").at(0).to_number<uint64_t>();
      const auto end = fields.at("data_offsets").at(1).to_number<uint64_t>();
      if (begin > end || end > bytes_.size() - start) {
        throw FileError(path_, "it is truncated: " + std::string(name) + " lies past its end");
      }
      Entry& entry = entries_[name];
      entry = {std::string(fields.at("dtype").as_string()), {}, start + begin, end - begin};
      for (const boost::json::value& length : fields.at("shape").as_array()) {
        entry.shape.push_back(length.to_number<uint32_t>());
      }
    }
  } catch (const boost::system::system_error& error) {
    throw FileError(path_, "its table of tensors is damaged: " + error.code().message());
  }
}

Weights Checkpoint::Read(const std::string& name, const Shape& expected) const {
  const auto require = [&](bool condition, const std::string& problem) {
    if (!condition) throw FileError(path_, name + " " + problem);
  };
  require(entries_.contains(name), "is missing");
  const Entry& entry = entries_.at(name);
  require(entry.dtype == "F32", "has dtype " + entry.dtype + ", not F32");
  const auto fits = [](int64_t length, int64_t wanted) {
    return wanted == 0 ? length > 0 : length == wanted;
  };
  require(std::ranges::equal(entry.shape, expected, fits),
          "has shape " + ToString(entry.shape, "0") + ", not " + ToString(expected, "any"));
  double bytes = sizeof(float);  // Which cannot overflow.
  for (const int64_t length : entry.shape) bytes *= static_cast<double>(length);
  require(bytes == static_cast<double>(entry.size), "has a size that does not match its shape");

  std::vector<float> values(entry.size / sizeof(float));
  std::memcpy(values.data(), &bytes_[entry.offset], entry.size);
  require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
          "is damaged: it holds a NaN or an infinity");
  return {entry.shape, std::move(values)};
}

}  // namespace resnet18

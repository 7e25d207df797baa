#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace resnet18 {

using Shape = std::vector<int64_t>;

struct Weights {
  Shape shape;
  std::vector<float> values;
};

// A safetensors file: the length of a JSON table, that table, and the tensors' bytes.
class Checkpoint {
 public:
  explicit Checkpoint(std::filesystem::path path);

  // A float32 tensor of finite values. A length of 0 in `expected` stands for any.
  Weights Read(const std::string& name, const Shape& expected) const;

 private:
  struct Entry {
    std::string dtype;
    Shape shape;
    size_t offset;  // In the file.
    size_t size;
  };

  std::filesystem::path path_;
  std::string bytes_;
  std::map<std::string, Entry> entries_;
};

}  // namespace resnet18

// Seeded chains of level-0 calls on tensors that share memory, with what running them one by one
// would leave there. The elements are int32, so every order of evaluation gives the same bits.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "tests/harness/level0.h"

namespace harness {

class RandomGraph {
 public:
  RandomGraph(uint64_t seed, int calls);

  // The storage as an output, and then the views of it that the calls use.
  const Arguments& arguments() const { return arguments_; }
  Body body() const;
  const std::string& listing() const { return listing_; }

 private:
  using Tensors = std::vector<const aclTensor*>;
  using Emit = std::function<const aclTensor*(const Tensors& t, aclOpExecutor* e)>;

  struct Model {
    std::shared_ptr<ref::Array> storage;
    ref::Array positions;  // Of each element in the storage.

    const ref::Dims& shape() const { return positions.shape(); }
    ref::Array Read() const;
    void Write(const ref::Array& values) const;
  };

  int64_t Between(int64_t low, int64_t high);
  ref::Dims Shuffled(size_t count);
  // Prefers recent tensors, so that chains grow long.
  size_t Pick();
  size_t PickShaped(const ref::Dims& shape);

  // A new argument: some view of the caller's storage, often the very same as an earlier one.
  size_t AddView(const ref::Dims& shape);
  size_t Add(const std::string& text, Model model, Emit emit);
  size_t AddValue(const std::string& text, const ref::Array& values, Emit emit);

  void AddCall();
  void AddArithmetic(size_t x);
  void AddRearrangement(size_t x, int64_t axis);
  void AddPad(size_t x);
  void AddReduction(size_t x, int64_t axis);
  void AddIndexing(size_t x, int64_t axis);
  void AddAssignment(size_t x, size_t y);

  std::mt19937_64 random_;
  std::shared_ptr<ref::Array> storage_;
  Tensor whole_;
  Arguments arguments_;
  std::vector<size_t> views_;
  std::vector<Model> models_;
  std::vector<std::function<const aclTensor*(Operands, const Tensors&, aclOpExecutor*)>> calls_;
  std::vector<Tensor> tensors_;  // By view.
  std::string listing_;
};

}  // namespace harness

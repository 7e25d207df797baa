// Seeded chains of level-0 calls on tensors that share memory, with what running them one by one
// would leave there. Floats are summed only where every order gives the same bits.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tests/harness/level0.h"

namespace harness {

class RandomGraph {
 public:
  struct Seed {
    uint64_t number;
    int64_t elements = 0;  // The least that the first tensor has; 0 for a few, and any rank.
  };

  // The result of each call numbered in `dropped` becomes an input, and the call writes nothing.
  explicit RandomGraph(Seed seed, std::set<size_t> dropped = {});

  // The graph of this seed with every call dropped that it can do without and still fail.
  static RandomGraph Shortest(Seed seed, const std::function<bool(const RandomGraph&)>& fails);

  Arguments arguments() const;
  Body body() const;
  // A line for each call, and for each input that one uses.
  std::string Listing() const;

 private:
  using Tensors = std::vector<const aclTensor*>;
  using Emit = std::function<const aclTensor*(const Tensors& t, aclOpExecutor* e)>;

  struct Model {
    std::shared_ptr<ref::Array> storage;
    ref::Array positions;  // Of each element in the storage.

    const ref::Dims& shape() const { return positions.shape(); }
    aclDataType dtype() const { return storage->dtype(); }
    ref::Array Read() const;
    void Write(const ref::Array& values) const;
  };

  struct Node {
    std::string text;
    std::vector<size_t> operands;  // None for an input.
    std::function<const aclTensor*(Operands, const Tensors&, aclOpExecutor*)> emit;
  };

  struct Input {
    Tensor tensor;
    std::shared_ptr<ref::Array> contents;  // Null for a view of another input.
  };

  int64_t Between(int64_t low, int64_t high);
  ref::Dims Shuffled(size_t count);
  // Prefers recent tensors, so that chains grow long.
  size_t Pick();
  size_t PickShaped(const ref::Dims& shape);
  aclDataType PickType();
  ref::Dims PickShape(int64_t elements);

  size_t AddInput(const std::string& text, Model model, Input input);
  // Some view of one of the caller's storages, often the very same as an earlier one.
  size_t AddView(const ref::Dims& shape);
  // A call whose result is `model`, into which it writes `written` if there is any.
  size_t Add(const std::string& text, std::vector<size_t> operands, Model model, Emit emit,
             const ref::Array* written = nullptr);
  size_t AddValue(const std::string& text, std::vector<size_t> operands, const ref::Array& values,
                  Emit emit);
  // Both return `x` if it needs no cast.
  size_t Cast(size_t x, aclDataType dtype);
  size_t Summable(size_t x);

  void AddCall();
  void AddArithmetic(size_t x);
  void AddFunction(size_t x);
  void AddRearrangement(size_t x, int64_t axis);
  void AddPad(size_t x);
  void AddReduction(size_t x, int64_t axis);
  void AddIndexing(size_t x, int64_t axis);
  void AddAssignment(size_t x, size_t y);

  std::mt19937_64 random_;
  std::set<size_t> dropped_;
  int64_t max_elements_ = 0;
  int64_t storage_size_ = 0;
  std::vector<Input> inputs_;                     // The storages come first.
  std::vector<std::pair<size_t, Tensor>> views_;  // With their numbers.
  std::vector<Model> models_;                     // By number, as are the nodes.
  std::vector<Node> nodes_;
};

}  // namespace harness

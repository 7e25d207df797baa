// The arguments of one call, as its phase-1 function takes them.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "python/extension/merge.h"
#include "python/extension/tensors.h"

namespace opzero::python {

class Arguments {
 public:
  using Parameters = decltype(Definition::parameters);
  using Key = absl::InlinedVector<uint64_t, 24>;

  // An output that is wanted, and for which the caller gave no tensor.
  struct Missing {
    size_t parameter;
    size_t result;
    Owned<aclTensor> inferred{nullptr, nullptr};
  };

  explicit Arguments(const Parameters& parameters)
      : parameters_(parameters), words_(parameters.size()) {}

  // As Operator::Call takes them.
  void Read(const nb::tuple& values, nb::handle out);

  const Place& place() const { return place_; }
  std::span<Word> words() { return words_; }
  std::span<const nb::object> owners() const { return owners_; }
  std::span<Missing> missing() { return missing_; }

  // Passes an inferred tensor for each missing output.
  void InferMissing();
  // Passes this tensor, or null for None, and returns it as a result.
  void Supply(const Missing& output, nb::object tensor);
  void SetResult(const Missing& output, nb::object result);

  // All that the shapes and dtypes of the missing outputs can depend on.
  Key MakeKey() const;
  // The outputs that were wanted, or without any the first tensor that is written.
  nb::object Results() const;

 private:
  void ReadTensors(const nb::tuple& values, nb::handle out);
  void ReadOutput(size_t parameter, nb::handle given);
  Word ReadSetting(op::ParameterKind kind, nb::handle value, std::string_view name);
  aclDataType DefaultType() const;

  Owned<aclTensor> Describe(nb::handle value, std::string_view name, bool for_writing);
  const aclTensor* Tensor(nb::handle value, std::string_view name, bool for_writing);
  const aclTensorList* List(nb::handle value, std::string_view name);
  template <typename T>
  const T* Keep(T* descriptor, aclnnStatus (*destroy)(const T*));

  const Parameters& parameters_;
  Place place_;
  std::string_view first_tensor_;
  absl::InlinedVector<Word, 16> words_;
  absl::InlinedVector<nb::object, 8> owners_;
  absl::InlinedVector<Owned<aclTensor>, 8> tensors_;
  absl::InlinedVector<aclScalar, 4> scalars_;
  std::vector<std::shared_ptr<const void>> arrays_;
  absl::InlinedVector<nb::object, 4> results_;
  absl::InlinedVector<Missing, 4> missing_;
  nb::handle first_written_;
};

}  // namespace opzero::python

// The arguments of one call, as its phase-1 function takes them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "python/extension/pending.h"
#include "python/extension/warm_calls.h"

namespace opzero::python {

class Arguments {
 public:
  using Parameters = decltype(Definition::parameters);
  using Key = CallKey;

  // An output that is wanted, and for which the caller gave no tensor.
  struct Missing {
    bool is_written() const { return inferred->dtype() != op::DataType::kUndefined; }

    size_t parameter;
    size_t member;  // Of a list.
    size_t result;
    Owned<aclTensor> inferred{nullptr, nullptr};
  };

  // Whether reading the settings could read a tensor's elements, as for an axis that is a tensor.
  static bool ReadsValues(const Definition& definition, const nb::tuple& values);

  // The virtual tensors of `batch` may be among them, and `pending` results stand for theirs.
  // Without those, the call takes the batch's place, if that has one.
  explicit Arguments(const Definition& definition, const Batch* batch = nullptr,
                     const PendingResults* pending = nullptr)
      : name_(definition.name),
        parameters_(definition.parameters),
        batch_(batch),
        pending_(pending),
        words_(parameters_.size()) {
    if (batch != nullptr && pending == nullptr && batch->place()) {
      TakePlace(*batch->place(), "the merge");
    }
  }

  // As Operator::Call takes them.
  void Read(const nb::tuple& values, nb::handle out);

  const Place& place() const { return place_; }
  std::span<Word> words() { return words_; }
  // The tensors that have memory, other than new results.
  std::span<const Operand> operands() const { return {operands_.data(), given_count_}; }
  // Whether a tensor is a part of a pending result, for which nothing can stand.
  bool needs_pending_memory() const { return needs_pending_memory_; }
  std::span<Missing> missing() { return missing_; }
  bool has_tensor() const { return has_tensor_; }
  // The numbers of a replay's tensors.
  std::span<const int> written_placeholders() const { return written_placeholders_; }

  // Passes an inferred tensor for each missing output.
  void InferMissing();
  // Passes this tensor, or null for None, and returns it as a result.
  void Supply(const Missing& output, nb::object tensor);
  void SetResult(const Missing& output, nb::object result);

  // All that the shapes and dtypes of the missing outputs can depend on.
  Key MakeKey() const;
  // The outputs that were wanted, or without any the first tensor that is written.
  nb::object Results() const;
  // As `out` would take them.
  nb::object Outputs() const;

 private:
  // `source` is for messages.
  void TakePlace(const Place& place, std::string_view source);
  // Takes the place of the first tensor, and fails if a later one has another.
  void MeetPlace(const Place& place, std::string_view name);
  void MeetPlace(const Borrowed& tensor, std::string_view name);
  void MeetPlace(const Virtual& tensor, std::string_view name);
  void ReadLike(nb::handle value, std::string_view name);
  void ReadAll(const nb::tuple& values, nb::handle out);
  bool IsTraining(const nb::tuple& values) const;
  // The length of an output list, if this is a recurrent network or a grouped matmul. Any other
  // operator's is that of the list before it.
  std::optional<size_t> OutputMembers(const nb::tuple& values, std::string_view list) const;
  void ReadTensors(const nb::tuple& values, nb::handle out);
  void ReadOutput(size_t parameter, size_t member, nb::handle given);
  void PassOutput(size_t parameter, size_t member, const aclTensor* tensor);
  Word ReadSetting(op::ParameterKind kind, nb::handle value, std::string_view name);
  aclDataType DefaultType() const;

  Owned<aclTensor> Describe(nb::handle value, std::string_view name, bool for_writing);
  const aclTensor* Tensor(nb::handle value, std::string_view name, bool for_writing);
  const aclTensorList* List(nb::handle value, std::string_view name, bool for_writing);
  const aclScalarList* Numbers(nb::handle value, std::string_view name);
  template <typename T>
  const T* Keep(T* descriptor, aclnnStatus (*destroy)(const T*));

  std::string_view name_;
  const Parameters& parameters_;
  const Batch* batch_;
  const PendingResults* pending_;
  bool needs_pending_memory_ = false;
  bool has_tensor_ = false;
  Screen screen_;
  Place place_;
  std::string_view first_tensor_;
  absl::InlinedVector<Word, 16> words_;
  absl::InlinedVector<Operand, 6> operands_;
  size_t given_count_ = 0;
  std::vector<int> written_placeholders_;
  absl::InlinedVector<Owned<aclTensor>, 8> tensors_;
  absl::InlinedVector<aclScalar, 4> scalars_;
  std::vector<std::shared_ptr<const void>> arrays_;
  // By parameter. They own none of their members.
  std::map<size_t, aclTensorList> output_lists_;
  absl::InlinedVector<nb::object, 4> results_;
  absl::InlinedVector<Missing, 4> missing_;
  nb::handle first_written_;
};

}  // namespace opzero::python

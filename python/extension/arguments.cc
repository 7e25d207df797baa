#include "python/extension/arguments.h"

#include <bit>
#include <cstring>
#include <limits>

namespace opzero::python {
namespace {

using op::Holds;
using enum op::ParameterKind;

template <typename T>
Word Packed(T value) {
  Word word = 0;
  std::memcpy(&word, static_cast<void*>(&value), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  return word;
}

template <typename T>
Word Narrowed(nb::handle value, std::string_view name) {
  const int64_t integer = ToInteger(value, name);
  op::Require(std::in_range<T>(integer), name, " is ", integer, ", which is out of range");
  return Packed(static_cast<T>(integer));
}

bool IsPlain(nb::handle value) {
  PyObject* object = value.ptr();
  return value.is_none() || PyLong_CheckExact(object) || PyBool_Check(object) ||
         PyFloat_Check(object) || PyComplex_Check(object) || PyUnicode_Check(object) ||
         IsNumpyScalar(value);
}

// A generator's state is 64 bits, which PyTorch and NumPy spell as unsigned.
Word SeedBits(nb::handle value, std::string_view name) {
  if (PyIndex_Check(value.ptr()) == 0) FailExpected(name, value, "an integer");
  const nb::object integer = nb::steal(PyNumber_Index(value.ptr()));
  if (!integer) throw nb::python_error();
  return ToScalar(integer, name).bits().words[0];
}

constexpr uint64_t kAbsent = std::numeric_limits<uint64_t>::max();

void Append(const aclTensor* tensor, Arguments::Key& key) {
  if (tensor == nullptr) return key.push_back(kAbsent);
  key.push_back(static_cast<uint64_t>(tensor->dtype()) << 8 | tensor->rank());
  for (const int64_t length : tensor->shape()) key.push_back(length);
}

void Append(const aclScalar* scalar, Arguments::Key& key) {
  key.push_back(static_cast<uint64_t>(scalar->dtype()));
  key.insert(key.end(), scalar->bits().words.begin(), scalar->bits().words.end());
}

template <typename T>
void AppendMembers(const std::vector<const T*>& members, Arguments::Key& key) {
  key.push_back(members.size());
  for (const T* member : members) Append(member, key);
}

template <typename Range>
void AppendEntries(const Range& entries, Arguments::Key& key) {
  key.push_back(entries.size());
  for (const auto entry : entries) key.push_back(entry);
}

}  // namespace

bool Arguments::ReadsValues(const Definition& definition, const nb::tuple& values) {
  for (size_t i = 0; i < std::min(values.size(), definition.parameters.size()); ++i) {
    const nb::handle value = PyTuple_GetItem(values.ptr(), i);
    if (InfoOf(definition.parameters[i].second).has_tensors() || IsPlain(value)) continue;
    if (!IsSequence(value)) return true;
    for (const nb::handle entry : value) {
      if (!IsPlain(entry)) return true;
    }
  }
  return false;
}

void Arguments::TakePlace(const Place& place, std::string_view source) {
  place_ = place;
  first_tensor_ = source;
}

void Arguments::MeetPlace(const Place& place, std::string_view name) {
  has_tensor_ = true;
  if (place_.flavor == nullptr) return TakePlace(place, name);
  if (place.device != place_.device) {
    op::Fail(name, " is on ", DeviceName(place.device), ", but ", first_tensor_, " is on ",
             DeviceName(place_.device));
  }
}

void Arguments::MeetPlace(const Borrowed& tensor, std::string_view name) {
  has_tensor_ = true;
  if (place_.flavor == nullptr || tensor.device() != place_.device) MeetPlace(tensor.place(), name);
}

void Arguments::MeetPlace(const Virtual& tensor, std::string_view name) {
  tensor.RequireOf(batch_ == nullptr ? 0 : batch_->serial(), name);
  MeetPlace(*batch_->place(), name);
}

void Arguments::ReadLike(nb::handle value, std::string_view name) {
  if (const Virtual* tensor = Virtual::Of(value)) return MeetPlace(*tensor, name);
  if (const PackedWeight* weight = PackedWeight::Of(value)) return MeetPlace(weight->place(), name);
  MeetPlace(Borrowed(value, name, /*for_writing=*/false, &screen_), name);
}

void Arguments::Read(const nb::tuple& values, nb::handle out) {
  try {
    ReadAll(values, out);
  } catch (const op::Error& error) {
    // The library's own messages start with the operator's name too.
    op::FailWith(error.status(), name_, ": ", error.what());
  }
  given_count_ = operands_.size();
}

bool Arguments::IsTraining(const nb::tuple& values) const {
  const auto flag = std::ranges::find(parameters_, "training", &Parameters::value_type::first);
  return flag == parameters_.end() || ToBool(values[flag - parameters_.begin()], flag->first);
}

std::optional<size_t> Arguments::OutputMembers(const nb::tuple& values,
                                               std::string_view list) const {
  const auto given = [&](std::string_view name) -> nb::handle {
    const auto found = std::ranges::find(parameters_, name, &Parameters::value_type::first);
    if (found == parameters_.end()) return {};
    return PyTuple_GetItem(values.ptr(), found - parameters_.begin());
  };
  if (given("split_item").is_valid()) {
    if (list != "out") return 0;
    if (ToInteger(given("split_item"), "split_item") >= 2) return 1;
    const auto length = [](nb::handle members) { return members.is_none() ? 0 : nb::len(members); };
    return std::max(length(given("x")), length(given("weight")));
  }
  if (!given("layers").is_valid()) return std::nullopt;
  const size_t weights = nb::len(given("weights"));
  if (list == "grad_weights") return weights;
  if (!IsTraining(values)) return 0;
  // The operator refuses more layers than that.
  const size_t layers =
      std::min(static_cast<size_t>(ToInteger(given("layers"), "layers")), weights);
  return ToBool(given("bidirectional"), "bidirectional") ? 2 * layers : layers;
}

void Arguments::ReadAll(const nb::tuple& values, nb::handle out) {
  op::Require(values.size() == parameters_.size(), "it takes ", parameters_.size(), " arguments");
  // Tensors come first, since they choose the flavor that makes the other descriptors.
  ReadTensors(values, out);
  if (place_.flavor == nullptr) place_ = Place::Default();
  // The words point into it.
  scalars_.reserve(std::ranges::count_if(parameters_, [](const auto& parameter) {
    return InfoOf(parameter.second).holds == Holds::kScalar;
  }));
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const auto& [name, kind] = parameters_[i];
    if (InfoOf(kind).has_tensors()) continue;
    words_[i] = ReadSetting(kind, PyTuple_GetItem(values.ptr(), i), name);
  }
}

void Arguments::ReadTensors(const nb::tuple& values, nb::handle out) {
  size_t count = 0;                                          // The members of the last list.
  absl::InlinedVector<std::pair<size_t, size_t>, 4> wanted;  // Parameters and members.
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const auto& [name, kind] = parameters_[i];
    const op::KindInfo& info = InfoOf(kind);
    const nb::handle value = PyTuple_GetItem(values.ptr(), i);
    // A split has no list of tensors, but one of sizes.
    if (kind == kIntArray && count == 0) count = IsSequence(value) ? nb::len(value) : 1;
    if (!info.has_tensors()) continue;
    // The operator says whether a list may be left out.
    if (kind == kInputList && value.is_none()) continue;
    if (kind == kOutputList) {
      const size_t members = OutputMembers(values, name).value_or(count);
      const auto list = output_lists_.emplace(i, std::vector<const aclTensor*>(members)).first;
      if (members > 0) words_[i] = Packed(&list->second);
      for (size_t member = 0; member < members; ++member) wanted.emplace_back(i, member);
    } else if (!info.is_read()) {
      if (ToBool(value, name)) wanted.emplace_back(i, 0);
    } else if (info.is_optional && name == "like") {
      if (!value.is_none()) ReadLike(value, name);
    } else if (!value.is_none() || !info.is_optional) {
      // Inference only reads a norm's running statistics.
      const bool written = info.is_written() && (kind != kOptionalInOut || IsTraining(values));
      words_[i] = info.holds == Holds::kTensorList ? Packed(List(value, name, written))
                                                   : Packed(Tensor(value, name, written));
      if (info.holds == Holds::kTensorList) count = nb::len(value);
      if (written && !first_written_) first_written_ = value;
    }
  }
  const bool several = !out.is_none() && IsSequence(out);
  const size_t given = several ? nb::len(out) : 1;
  op::Require(out.is_none() || given == wanted.size(), "out has ", given,
              " tensors, but the call has ", wanted.size(), " results");
  for (size_t i = 0; i < wanted.size(); ++i) {
    ReadOutput(wanted[i].first, wanted[i].second, several ? nb::object(out[i]) : nb::borrow(out));
  }
}

void Arguments::ReadOutput(size_t parameter, size_t member, nb::handle given) {
  if (given.is_none()) {
    missing_.push_back({parameter, member, results_.size()});
  } else {
    PassOutput(parameter, member,
               Tensor(given, parameters_[parameter].first, /*for_writing=*/true));
  }
  results_.push_back(nb::borrow(given));
}

void Arguments::PassOutput(size_t parameter, size_t member, const aclTensor* tensor) {
  if (const auto list = output_lists_.find(parameter); list != output_lists_.end()) {
    list->second.values[member] = tensor;
  } else {
    words_[parameter] = Packed(tensor);
  }
}

Word Arguments::ReadSetting(op::ParameterKind kind, nb::handle value, std::string_view name) {
  if (value.is_none() && InfoOf(kind).is_optional) return 0;
  const Engine& engine = place_.flavor->engine();
  switch (kind) {
    case kScalar:
    case kOptionalScalar:
      return Packed(&scalars_.emplace_back(aclScalar{ToScalar(value, name)}));
    case kScalarList:
      return Packed(Numbers(value, name));
    case kIntArray:
    case kOptionalIntArray: {
      const Integers integers = ToIntegers(value, name);
      return Packed(Keep(engine.aclCreateIntArray(integers.data(), integers.size()),
                         engine.aclDestroyIntArray));
    }
    case kBoolArray: {
      if (!IsSequence(value)) FailExpected(name, value, "a sequence of bools");
      absl::InlinedVector<bool, 8> flags;
      for (const nb::handle flag : value) flags.push_back(ToBool(flag, name));
      return Packed(
          Keep(engine.aclCreateBoolArray(flags.data(), flags.size()), engine.aclDestroyBoolArray));
    }
    case kText:
      if (!nb::isinstance<nb::str>(value)) FailExpected(name, value, "a str");
      return Packed(nb::cast<const char*>(value));
    case kType:
      return Packed(value.is_none() ? DefaultType()
                                    : Dtype::Named(nb::cast<const char*>(value)).acl());
    case kBool:
      return Packed(ToBool(value, name));
    case kInt8:
      return Narrowed<int8_t>(value, name);
    case kInt32:
      return Narrowed<int32_t>(value, name);
    case kUInt:
      return SeedBits(value, name);
    case kInt:
      if (name == "seed" || name == "offset") return SeedBits(value, name);
      return Packed(ToInteger(value, name));
    case kFloat:
      return Packed(static_cast<float>(ToDouble(value, name)));
    case kDouble:
      return Packed(ToDouble(value, name));
    default:
      op::FailWith(ACLNN_ERR_INTERNAL, name, " is of a kind that Python cannot pass");
  }
}

// As in PyTorch's sums: that of `out`, or else of the first input, with integers widened.
aclDataType Arguments::DefaultType() const {
  op::Require(!tensors_.empty(), "dtype is None, and there is no tensor to take it from");
  const bool has_out = missing_.empty() && !results_.empty();
  const op::DataType type = (has_out ? tensors_.back() : tensors_.front())->dtype();
  return has_out || op::kInexactTypes.Contains(type) ? static_cast<aclDataType>(type) : ACL_INT64;
}

Owned<aclTensor> Arguments::Describe(nb::handle value, std::string_view name, bool for_writing) {
  if (const Virtual* tensor = Virtual::Of(value)) {
    MeetPlace(*tensor, name);
    if (for_writing && tensor->placeholder() >= 0) {
      written_placeholders_.push_back(tensor->placeholder());
    }
    return tensor->Describe();
  }
  const Borrowed tensor(value, name, for_writing, &screen_);
  MeetPlace(tensor, name);
  if (pending_ != nullptr && pending_->Overlaps(tensor)) {
    if (Owned<aclTensor> stand_in = pending_->StandInFor(tensor)) return stand_in;
    needs_pending_memory_ = true;
  }
  operands_.push_back(tensor.operand());
  return tensor.Describe(*place_.flavor);
}

const aclTensor* Arguments::Tensor(nb::handle value, std::string_view name, bool for_writing) {
  if (const PackedWeight* weight = PackedWeight::Of(value)) {
    MeetPlace(weight->place(), name);
    op::Require(weight->place().flavor == place_.flavor, name, " was packed for another flavor");
    return weight->Describe(name);
  }
  return tensors_.emplace_back(Describe(value, name, for_writing)).get();
}

const aclTensorList* Arguments::List(nb::handle value, std::string_view name, bool for_writing) {
  if (!IsSequence(value)) FailExpected(name, value, "a list of tensors");
  std::vector<Owned<aclTensor>> members;
  std::vector<const aclTensor*> pointers;
  for (const nb::handle member : value) {
    pointers.push_back(members.emplace_back(Describe(member, name, for_writing)).get());
  }
  op::Require(!members.empty(), name, " is an empty list");
  const Engine& engine = place_.flavor->engine();
  aclTensorList* list =
      place_.flavor->Checked(engine.aclCreateTensorList(pointers.data(), pointers.size()));
  for (Owned<aclTensor>& member : members) std::ignore = member.release();
  return Keep(list, engine.aclDestroyTensorList);
}

const aclScalarList* Arguments::Numbers(nb::handle value, std::string_view name) {
  if (!IsSequence(value)) FailExpected(name, value, "a list of numbers");
  const auto kept = std::make_shared<std::pair<std::vector<aclScalar>, aclScalarList>>();
  auto& [numbers, list] = *kept;
  for (const nb::handle number : value) numbers.push_back({ToScalar(number, name)});
  for (const aclScalar& number : numbers) list.values.push_back(&number);
  arrays_.push_back(kept);
  return &list;
}

template <typename T>
const T* Arguments::Keep(T* descriptor, aclnnStatus (*destroy)(const T*)) {
  arrays_.push_back(std::shared_ptr<const T>(place_.flavor->Checked(descriptor), destroy));
  return descriptor;
}

void Arguments::InferMissing() {
  const Engine& engine = place_.flavor->engine();
  for (Missing& output : missing_) {
    output.inferred = {place_.flavor->Checked(engine.opzCreateInferredTensor()),
                       engine.aclDestroyTensor};
    PassOutput(output.parameter, output.member, output.inferred.get());
  }
}

void Arguments::Supply(const Missing& output, nb::object tensor) {
  const std::string& name = parameters_[output.parameter].first;
  screen_.ExpectNewTensors();
  PassOutput(output.parameter, output.member,
             tensor.is_none() ? nullptr : Tensor(tensor, name, /*for_writing=*/true));
  SetResult(output, std::move(tensor));
}

void Arguments::SetResult(const Missing& output, nb::object result) {
  results_[output.result] = std::move(result);
}

Arguments::Key Arguments::MakeKey() const {
  Key key = {Packed(place_.flavor), Packed(place_.framework)};
  for (const Missing& output : missing_) key.push_back(output.parameter);
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Holds holds = InfoOf(parameters_[i].second).holds;
    const auto* pointer = std::bit_cast<const void*>(words_[i]);
    if (holds == Holds::kValue) {
      key.push_back(words_[i]);
    } else if (pointer == nullptr) {
      key.push_back(kAbsent);
    } else if (holds == Holds::kTensor) {
      Append(static_cast<const aclTensor*>(pointer), key);
    } else if (holds == Holds::kTensorList) {
      AppendMembers(static_cast<const aclTensorList*>(pointer)->values, key);
    } else if (holds == Holds::kScalar) {
      Append(static_cast<const aclScalar*>(pointer), key);
    } else if (holds == Holds::kScalarList) {
      AppendMembers(static_cast<const aclScalarList*>(pointer)->values, key);
    } else if (holds == Holds::kBoolArray) {
      AppendEntries(static_cast<const aclBoolArray*>(pointer)->values, key);
    } else if (holds == Holds::kText) {
      AppendEntries(std::string_view(static_cast<const char*>(pointer)), key);
    } else {
      AppendEntries(static_cast<const aclIntArray*>(pointer)->values, key);
    }
  }
  return key;
}

nb::object Arguments::Outputs() const {
  if (results_.empty()) return nb::none();
  nb::list outputs;
  for (const nb::object& result : results_) outputs.append(result);
  return nb::tuple(outputs);
}

nb::object Arguments::Results() const {
  if (results_.empty()) return first_written_ ? nb::borrow(first_written_) : nb::none();
  if (!output_lists_.empty()) return nb::list(Outputs());
  return results_.size() == 1 ? results_.front() : Outputs();
}

}  // namespace opzero::python

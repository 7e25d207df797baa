#include "tests/harness/call.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <sstream>
#include <string>
#include <utility>

#include "opzero/opzero.h"

namespace harness {
namespace {

// Lists the first few wrong elements of an output, and puts its first contents back into `outside`
// so that whatever still differs there is a stray write.
std::string CheckOutput(const Tensor& output, const Bytes& actual, Bytes& outside) {
  constexpr int kListed = 4;
  const ref::Array& expected = *output.expected();
  const int64_t size = ref::SizeOf(expected.dtype());
  std::ostringstream text;
  int64_t wrong = 0;
  output.ForEachElement([&](int64_t position, int64_t offset) {
    const std::byte* element = &actual.at(offset);
    if (!expected.Accepts(position, element) && ++wrong <= kListed) {
      text << "\n  element " << position << " is " << expected.Describe(element) << ", not "
           << expected.Describe(position);
    }
    std::memcpy(&outside[offset], &output.storage().contents[offset], size);
  });
  if (wrong == 0) return "";
  return std::to_string(wrong) + " of " + std::to_string(expected.size()) + " elements are wrong" +
         text.str();
}

}  // namespace

Call::Call(Operator op, Arguments arguments, Placement placement)
    : op_(std::move(op)), arguments_(std::move(arguments)), placement_(placement) {
  for (const Argument& argument : arguments_) {
    for (const Tensor& tensor : argument.tensors()) {
      const Storage& storage = tensor.storage();
      buffers_.try_emplace(&storage, storage.contents, placement, storage.shift);
    }
    handles_.push_back(CreateHandle(argument));
  }
}

Call::~Call() {
  DestroyDescriptors();
  if (executor_ != nullptr) aclDestroyAclOpExecutor(executor_);
}

Handle Call::CreateHandle(const Argument& argument) const {
  std::vector<aclTensor*> tensors;
  for (const Tensor& tensor : argument.tensors()) {
    tensors.push_back(tensor.CreateDescriptor(buffers_.at(&tensor.storage()).data()));
  }
  const Argument::Content& content = argument.content();
  if (std::holds_alternative<Tensor>(content)) return {.tensor = tensors.front()};
  if (std::holds_alternative<TensorList>(content)) {
    return {.list = aclCreateTensorList(tensors.data(), tensors.size())};
  }
  if (const auto* ints = std::get_if<ref::Dims>(&content)) {
    return {.ints = aclCreateIntArray(ints->data(), ints->size())};
  }
  if (const auto* flags = std::get_if<Flags>(&content)) {
    const auto unpacked = std::make_unique<bool[]>(flags->size());
    std::ranges::copy(*flags, unpacked.get());
    return {.flags = aclCreateBoolArray(unpacked.get(), flags->size())};
  }
  if (const auto* text = std::get_if<std::string>(&content)) {
    return {.text = const_cast<char*>(text->c_str())};
  }
  if (const auto* value = std::get_if<ref::Value>(&content)) {
    alignas(16) std::array<std::byte, 16> element{};
    ref::Store(*value, element.data());
    return {.scalar = aclCreateScalar(element.data(), value->dtype), .number = value->real};
  }
  return {};
}

void Call::DestroyDescriptors() {
  for (const Handle& handle : handles_) {
    aclDestroyTensor(handle.tensor);
    aclDestroyTensorList(handle.list);
    aclDestroyIntArray(handle.ints);
    aclDestroyScalar(handle.scalar);
    aclDestroyBoolArray(handle.flags);
  }
  handles_.clear();
}

aclnnStatus Call::Plan() {
  const aclnnStatus status = op_.plan(handles_, &workspace_size_, &executor_);
  if (status == ACL_SUCCESS) workspace_.emplace(Bytes(workspace_size_, kPoison), placement_, 1);
  return status;
}

void Call::MakeRepeatable() {
  Succeed(aclSetAclOpExecutorRepeatable(executor_));
  repeatable_ = true;
}

aclnnStatus Call::Launch(const Stream& stream, uint64_t claimed_workspace_size) {
  aclOpExecutor* executor = repeatable_ ? executor_ : std::exchange(executor_, nullptr);
  return op_.launch(workspace_ ? workspace_->data() : nullptr, claimed_workspace_size, executor,
                    stream.get());
}

void Call::Reset() {
  for (const auto& [storage, buffer] : buffers_) buffer.Write(storage->contents);
}

testing::AssertionResult Call::HasResults() const {
  return Computes() ? Compare(true) : IsUntouched();
}

testing::AssertionResult Call::IsUntouched() const {
  if (workspace_ && workspace_->Read() != Bytes(workspace_size_, kPoison)) {
    return testing::AssertionFailure() << "the workspace was written";
  }
  return Compare(false);
}

testing::AssertionResult Call::Compare(bool outputs_written) const {
  if (workspace_ && !workspace_->GuardsAreIntact()) {
    return testing::AssertionFailure() << "the workspace was overrun";
  }
  for (const auto& [storage, buffer] : buffers_) {
    const Bytes actual = buffer.Read();
    Bytes outside = actual;
    size_t user = 0;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      for (const Tensor& tensor : arguments_[i].tensors()) {
        if (&tensor.storage() != storage) continue;
        user = i;
        if (!outputs_written || tensor.expected() == nullptr) continue;
        const std::string wrong = CheckOutput(tensor, actual, outside);
        if (!wrong.empty()) return testing::AssertionFailure() << "argument " << i << ": " << wrong;
      }
    }
    // Much faster than ==, which compares std::byte one at a time.
    if (!outside.empty() &&
        std::memcmp(outside.data(), storage->contents.data(), outside.size()) != 0) {
      return testing::AssertionFailure()
             << "argument " << user << ": byte "
             << std::ranges::mismatch(outside, storage->contents).in1 - outside.begin()
             << " of its storage must not change, but did";
    }
    if (!buffer.GuardsAreIntact()) {
      return testing::AssertionFailure() << "argument " << user << ": its storage was overrun";
    }
  }
  return testing::AssertionSuccess();
}

Bytes Call::Snapshot() const {
  Bytes all;
  for (const auto& [storage, buffer] : buffers_) {
    const Bytes contents = buffer.Read();
    all.insert(all.end(), contents.begin(), contents.end());
  }
  return all;
}

uint64_t Call::LaunchCount() const {
  uint64_t count = 0;
  Succeed(opzGetLaunchCount(executor_, &count));
  return count;
}

void* Call::base(size_t argument, size_t member) const {
  return buffers_.at(&arguments_.at(argument).tensors()[member].storage()).data();
}

}  // namespace harness

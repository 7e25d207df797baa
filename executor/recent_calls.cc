#include "executor/recent_calls.h"

#include <array>
#include <bit>
#include <cstring>
#include <string_view>

#include "absl/hash/hash.h"
#include "opdev/backend/registry.h"
#include "opdev/process/per_thread.h"

namespace opzero {
namespace {

using enum op::ParameterKind;

constexpr size_t kEntries = 128;

constexpr size_t kSizes[] = {
// NOLINTNEXTLINE(bugprone-sizeof-expression): some of the types are pointers.
#define OPZ_SIZE(kind, type) sizeof(type),
    OPZ_PARAMETER_KINDS(OPZ_SIZE)
#undef OPZ_SIZE
};

class KeyWriter {
 public:
  explicit KeyWriter(std::vector<int64_t>& key) : key_(key) { key.clear(); }

  [[gnu::always_inline]] void Word(int64_t word) { key_.push_back(word); }

  void Argument(op::ParameterKind kind, const void* argument) {
    const void* pointer = kind <= kText ? *static_cast<const void* const*>(argument) : nullptr;
    if (kind > kText) {
      Bytes(argument, kSizes[static_cast<int>(kind)]);
    } else if (pointer == nullptr) {
      Word(-1);
    } else if (kind <= kInOut) {
      const Descriptor& tensor = DescriptorOf(static_cast<const aclTensor*>(pointer));
      if (kind == kUnalignedOutput) Word(IsAligned(tensor.base, tensor.dtype()) ? 1 : 0);
      Tensor(&tensor);
    } else if (kind == kScalar || kind == kOptionalScalar) {
      const auto& scalar = *static_cast<const aclScalar*>(pointer);
      Word(static_cast<int64_t>(scalar.dtype()));
      for (const uint64_t word : scalar.bits().words) Word(static_cast<int64_t>(word));
    } else if (kind == kInputList) {
      const auto& members = static_cast<const aclTensorList*>(pointer)->values;
      Word(std::ssize(members));
      for (const aclTensor* member : members) Tensor(member);
    } else if (kind == kFloatArray) {
      Entries(static_cast<const aclFloatArray*>(pointer)->values);
    } else if (kind == kBoolArray) {
      Entries(static_cast<const aclBoolArray*>(pointer)->values);
    } else if (kind == kText) {
      Entries(std::string_view(static_cast<const char*>(pointer)));
    } else {
      Entries(static_cast<const aclIntArray*>(pointer)->values);
    }
  }

  uint64_t tensors_hash() const { return tensors_hash_; }

 private:
  void Bytes(const void* bytes, size_t count) { std::memcpy(&key_.emplace_back(), bytes, count); }

  template <typename Range>
  void Entries(const Range& entries) {
    Word(std::ssize(entries));
    for (const typename Range::value_type entry : entries) Bytes(&entry, sizeof entry);
  }

  void Tensor(const aclTensor* handle) {
    const Descriptor& tensor = DescriptorOf(handle);
    const auto hashed = [&](int64_t word) {
      Word(word);
      tensors_hash_ = tensors_hash_ * 1000003 + word;
    };
    hashed(std::bit_cast<uint32_t>(std::array{static_cast<int8_t>(tensor.dtype_),
                                              static_cast<int8_t>(tensor.given_format),
                                              static_cast<int8_t>(tensor.shape_.size()),
                                              static_cast<int8_t>(tensor.storage_shape_.size())}));
    for (const int64_t length : tensor.shape_) hashed(length);
    for (const int64_t stride : tensor.strides_) hashed(stride);
    for (const int64_t length : tensor.storage_shape_) Word(length);
    Word(tensor.offset_);
  }

  std::vector<int64_t>& key_;
  uint64_t tensors_hash_ = 0;
};

}  // namespace

RecentCall& EntryForCall(const op::OperatorInfo& info, std::span<void* const> arguments,
                         std::vector<int64_t>& key) {
  KeyWriter writer(key);
  writer.Word(reinterpret_cast<intptr_t>(&info));
  writer.Word(static_cast<int64_t>(ActiveBackend().BindingContext()));
  writer.Word(RegisteredKernelCount());
  for (size_t i = 0; i < arguments.size(); ++i)
    writer.Argument(info.parameters[i].kind, arguments[i]);

  auto& entries = PerThread<std::array<std::unique_ptr<RecentCall>, kEntries>>();
  std::unique_ptr<RecentCall>& entry =
      entries[absl::HashOf(&info, writer.tensors_hash()) % kEntries];
  if (entry == nullptr) entry = std::make_unique<RecentCall>();
  return *entry;
}

}  // namespace opzero

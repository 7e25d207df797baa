#include "opdev/arguments.h"

#include "opdev/recording/forms.h"
#include "opdev/recording/recorder.h"

namespace op {

Tensor Tensor::Number(const aclScalar* number, aclOpExecutor* executor, const char* name) {
  Tensor tensor(executor->ConvertToTensor(*number, number->dtype()), executor, name);
  tensor.number_ = number;
  return tensor;
}

DataType Output::StoredType(DataType result) const {
  if (opzero::DescriptorOf(value).awaits_shape) return result;
  const bool is_updated = InfoOf(kind_).is_read();
  ExpectType(*this, dtypes_ && !is_updated ? *dtypes_ | DataTypeSet{result} : kAllTypes);
  if ((!dtypes_ || is_updated) && dtype() != result && !CanCast(result, dtype())) {
    FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, name, " has dtype ", dtype(),
             ", which cannot hold a result of dtype ", result);
  }
  return dtype();
}

void Output::Expect(const Shape& shape, DataType result) const {
  const DataType stored = StoredType(result);
  if (InfoOf(kind_).is_read() && this->shape() != shape) {
    std::ostringstream message;
    message << name << " has shape " << this->shape() << ", but the result has shape " << shape;
    throw opzero::InPlaceMismatch(message.str(), this->shape());
  }
  ExpectOutput(*this, shape, stored);
}

}  // namespace op

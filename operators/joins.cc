#include <utility>

#include "absl/container/inlined_vector.h"
#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/view.h"

namespace {

using op::Require;
using op::Shape;
using List = op::Named<const aclTensorList*>;

struct Piece {
  const aclTensor* tensor;
  int64_t length;  // Along the joined axis.
};

using Pieces = absl::InlinedVector<Piece, 8>;

op::DataType JoinedType(List inputs) {
  Require(!inputs->values.empty(), inputs.name, " is an empty list");
  op::DataType dtype = inputs->values.front()->dtype();
  for (const aclTensor* member : inputs->values) {
    op::ExpectType({member, inputs.name}, op::kAllTypes);
    dtype = op::PromoteTypes(dtype, member->dtype());
  }
  return dtype;
}

// Writes each piece into its part of `out`.
void Join(Pieces pieces, op::DataType dtype, int axis, const Shape& shape, op::NamedTensor out,
          aclOpExecutor* executor) {
  op::ExpectOutputHolds(out, shape, dtype);
  // A later piece may lie where an earlier one is written.
  for (Piece& piece : pieces) {
    piece.tensor = l0op::Cast(l0op::Snapshot(piece.tensor, executor), dtype, executor);
  }
  const aclTensor* whole = l0op::View(out, shape, executor);
  int64_t start = 0;
  for (const auto [tensor, length] : pieces) {
    l0op::Assign(tensor, l0op::Narrow(whole, axis, start, length, executor), executor);
    start += length;
  }
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnCat, "aclnn_cat.h", "torch.cat", (InputList, inputs), (Int, dim),
                       (Output, out)) {
  const op::DataType dtype = JoinedType(inputs);
  Pieces pieces;
  Shape shape = {0};
  int axis = 0;
  for (size_t i = 0; i < inputs->values.size(); ++i) {
    const aclTensor* member = inputs->values[i];
    // PyTorch lets a tensor of shape [0] stand for nothing, whatever the rank.
    if (member->shape() == Shape{0}) continue;
    if (pieces.empty()) {
      axis = op::NormalizeAxis(dim, member->rank(), dim.name);
      shape = member->shape();
      shape[axis] = 0;
    }
    Shape expected = shape;
    if (member->rank() == shape.size()) expected[axis] = member->shape()[axis];
    Require(member->shape() == expected, "inputs[", i, "] has shape ", member->shape(),
            ", which differs off dim from ", pieces.empty() ? shape : pieces[0].tensor->shape());
    Require(!__builtin_add_overflow(shape[axis], expected[axis], &shape[axis]),
            "inputs have lengths along dim that overflow int64");
    pieces.push_back({member, expected[axis]});
  }
  Join(std::move(pieces), dtype, axis, shape, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnStack, "aclnn_stack.h", "torch.stack", (InputList, inputs), (Int, dim),
                       (Output, out)) {
  const op::DataType dtype = JoinedType(inputs);
  Shape shape = inputs->values.front()->shape();
  Pieces pieces;
  for (const aclTensor* member : inputs->values) {
    Require(member->shape() == shape, "inputs[", pieces.size(), "] has shape ", member->shape(),
            ", but inputs[0] has shape ", shape);
    pieces.push_back({member, 1});
  }
  op::ExpectRank({inputs->values.front(), inputs.name}, 0, op::kMaxRank - 1);
  const int axis = op::NormalizeAxis(dim, shape.size() + 1, dim.name);
  shape.insert(axis, std::ssize(pieces));
  Join(std::move(pieces), dtype, axis, shape, out, executor);
}

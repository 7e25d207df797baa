// The quantised matmul for prompts: cuBLASLt multiplies by one dequantised panel after another.
#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/quantized_matmul.h"
#include "level0/library_families.h"

namespace opzero::cuda {
namespace {

constexpr KernelFunction kFillPanel = {"quantized_matmul_panels.cuh", "FillPanel",
                                       "PanelArguments"};
constexpr KernelFunction kWritePanelSums = {"quantized_matmul_panels.cuh", "WritePanelSums",
                                            "PanelArguments"};

int64_t PanelPitch(const QuantizedProblem& call) {
  return libraries::RoundUp(call.depth, kProductRun);
}

int64_t BytesOfElements(const QuantizedOperand& operand, int64_t elements) {
  return elements * static_cast<int64_t>(op::SizeOf(operand.dtype));
}

struct PanelLayout {
  // The library writes the output, or else float32 sums that a kernel of ours finishes.
  bool has_sums;
  libraries::Cut rows;
  libraries::Cut columns;

  int64_t sum_row() const { return libraries::RoundUp(columns.part, kProductRun); }
  int64_t sum_row_bytes() const { return sum_row() * static_cast<int64_t>(sizeof(float)); }

  LibraryCall CallFor(const QuantizedProblem& call, const libraries::BlockShape& block) const {
    const op::Shape shape = {block.rows, block.columns};
    const op::KernelTensor out = {call.out.dtype, shape, {call.out.row, call.out.column}};
    const op::KernelTensor sums = {op::DataType::kFloat32, shape, {sum_row(), 1}};
    LibraryCall product = {{{{call.x.dtype, {block.rows, call.depth}, {call.x.row, call.x.column}},
                             {call.x.dtype, {call.depth, block.columns}, {1, PanelPitch(call)}}},
                            {has_sums ? sums : out},
                            AttributesOf(MatMulCall{.math_mode = MathMode::kExact})}};
    if (call.bias.present() && !has_sums) {
      EpilogueBuilder epilogue(product);
      const int32_t bias =
          epilogue.Load({call.bias.dtype, {1, block.columns}, {0, call.bias.column}});
      epilogue.Store(epilogue.Apply(op::Primitive::kAdd, op::DataType::kFloat32,
                                    {epilogue.stored(), bias, kNoValue}));
    }
    return product;
  }
};

// Nothing if the limits leave no room for a column, or for a row of sums.
std::optional<PanelLayout> LayOutPanels(const QuantizedProblem& call, bool has_sums,
                                        const libraries::StagingLimits& limits) {
  int64_t most_columns = limits.factor_bytes / BytesOfElements(call.x, PanelPitch(call));
  // So many leave room for the rows of a few of the library's tiles.
  constexpr int64_t kColumnsOfSums = 8192;
  if (has_sums) most_columns = std::min(most_columns, kColumnsOfSums);
  if (most_columns == 0) return std::nullopt;
  PanelLayout layout = {.has_sums = has_sums,
                        .columns = libraries::Cut::Of(call.columns, most_columns)};
  const int64_t most_rows = has_sums ? limits.sum_bytes / layout.sum_row_bytes() : call.rows;
  if (most_rows == 0) return std::nullopt;
  layout.rows = libraries::Cut::Of(call.rows, most_rows);
  return layout;
}

class QuantizedPanels final : public BoundKernel {
 public:
  QuantizedPanels(const QuantizedProblem& call, const PanelLayout& layout,
                  libraries::BlockProducts blocks)
      : call_(call),
        layout_(layout),
        blocks_(std::move(blocks)),
        panel_at_(blocks_.Reserve(BytesOfElements(call.x, layout.columns.part * PanelPitch(call)))),
        fill_(LoadKernel(kFillPanel, absl::StrCat(ArithmeticName(call.x.dtype), ", ", call.bits))) {
    if (layout.has_sums) {
      sums_at_ = blocks_.Reserve(layout.rows.part * layout.sum_row_bytes());
      write_sums_ = LoadKernel(kWritePanelSums, ArithmeticName(call.x.dtype));
    }
  }

  uint64_t workspace_size() const override { return blocks_.workspace_size(); }

  int launch_count() const override {
    return static_cast<int>(layout_.columns.parts() *
                            (1 + layout_.rows.parts() * (write_sums_ ? 2 : 1)));
  }

  void Run(const KernelArguments& launch) const override {
    const int64_t runs = PanelPitch(call_) / kProductRun;
    PanelArguments p = {
        .call = QuantizedArgumentsOf(call_, launch),
        .panel = libraries::BytesPast(launch.workspace, panel_at_),
        .runs = MakeDivisor(runs, 64),
        .sums = static_cast<float*>(libraries::BytesPast(launch.workspace, sums_at_)),
        .sum_row = layout_.sum_row()};
    for (; p.first_column < call_.columns; p.first_column += layout_.columns.part) {
      const int64_t columns = layout_.columns.PartAt(p.first_column);
      p.columns = MakeDivisor(columns, 64);
      fill_.Launch(GridOfItems(columns * runs), &p, launch.stream);
      for (p.first_row = 0; p.first_row < call_.rows; p.first_row += p.rows) {
        p.rows = layout_.rows.PartAt(p.first_row);
        Multiply(p, {1, p.rows, columns}, launch);
        if (write_sums_) write_sums_->Launch(GridOfItems(p.rows * columns), &p, launch.stream);
      }
    }
  }

 private:
  void Multiply(const PanelArguments& p, const libraries::BlockShape& shape,
                const op::KernelLaunch& launch) const {
    const auto at = [&](const QuantizedOperand& operand, int64_t column) {
      return libraries::BytesPast(
          launch.addresses[operand.slot],
          BytesOfElements(operand, p.first_row * operand.row + column * operand.column));
    };
    std::array<void*, 4> addresses = {at(call_.x, 0), p.panel};
    size_t count = kFactors;
    if (call_.bias.present() && !layout_.has_sums) {
      addresses[count++] = at(call_.bias, p.first_column);
    }
    addresses[count++] = layout_.has_sums ? libraries::BytesPast(launch.workspace, sums_at_)
                                          : at(call_.out, p.first_column);
    blocks_.Run(shape, std::span(addresses.data(), count), launch);
  }

  QuantizedProblem call_;
  PanelLayout layout_;
  libraries::BlockProducts blocks_;
  int64_t panel_at_;
  int64_t sums_at_ = 0;
  DeviceKernel fill_;
  std::optional<DeviceKernel> write_sums_;
};

}  // namespace

std::unique_ptr<BoundKernel> BindQuantizedPanels(const QuantizedProblem& call,
                                                 const libraries::StagingLimits& limits) {
  for (const bool has_sums : {false, true}) {
    const std::optional<PanelLayout> layout = LayOutPanels(call, has_sums, limits);
    if (!layout) continue;
    std::optional<libraries::BlockProducts> blocks = libraries::BlockProducts::Bind(
        {}, layout->rows, layout->columns,
        [&](const libraries::BlockShape& block) { return layout->CallFor(call, block); });
    if (blocks) return std::make_unique<QuantizedPanels>(call, *layout, *std::move(blocks));
  }
  return nullptr;
}

}  // namespace opzero::cuda

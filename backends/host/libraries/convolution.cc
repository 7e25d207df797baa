// Chooses the kernel of a convolution whose weight is not packed.
#include <memory>

#include "backends/host/compiler/compiled_loop.h"
#include "backends/host/libraries/convolution_call.h"
#include "backends/host/libraries/convolution_products.h"
#include "backends/host/libraries/depthwise.h"
#include "backends/host/libraries/family.h"
#include "backends/host/libraries/onednn.h"
#include "backends/host/libraries/onednn_convolution.h"
#include "backends/host/libraries/panel_convolution.h"

namespace opzero::host {
namespace {

std::unique_ptr<BoundKernel> BindConvolution(const LibraryCall& call) {
  if (IsDepthwise(call)) {
    if (auto kernel = BindDepthwiseWithChannelsLast(call)) return kernel;
    if (auto kernel = BindDepthwiseOfPlanes(call)) return kernel;
  }
  if (onednn::HasOnlyAvx2() || !CompiledLoop::IsAllowed()) {
    if (auto kernel = BindConvolutionOnPanels(call)) return kernel;
    if (auto kernel = BindWeightGradientOnPanels(call)) return kernel;
  }
  if (auto kernel = BindConvolutionOnOneDnn(call)) return kernel;
  return BindConvolutionByProducts(call);
}

void PreferForImages(LibraryCall& call) {
  const ConvolutionCall::Pass pass = ArgumentsOf<ConvolutionCall>(call).pass;
  if (pass != ConvolutionCall::Pass::kWeightGradient) PreferChannelsLast(call);
}

[[maybe_unused]] const bool kConvolutionRegistered =
    RegisterLibraryFamily<BindConvolution, PreferForImages>(ConvolutionCall::kName);

}  // namespace
}  // namespace opzero::host

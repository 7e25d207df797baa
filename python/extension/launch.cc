#include "python/extension/launch.h"

namespace opzero::python {

Launch::Launch(const Place& place)
    : place_(place),
      stream_(place.device == kCpu ? host_stream_.emplace(*place.flavor) : place.Stream()) {}

void Launch::Reserve(uint64_t workspace_size) {
  workspace_size_ = workspace_size;
  if (workspace_size == 0) return;
  if (place_.device == kCpu) {
    host_block_ = std::make_unique_for_overwrite<std::byte[]>(workspace_size);
    workspace_ = host_block_.get();
    return;
  }
  // From the caller's own allocator, which reuses a block only in the order of its stream.
  const nb::gil_scoped_acquire gil;
  const auto length = static_cast<int64_t>(workspace_size);
  device_block_ = place_.Empty({&length, 1}, Dtype::Of(op::DataType::kUInt8));
  workspace_ = Borrowed(device_block_, "the workspace", /*for_writing=*/true).data();
}

void Launch::Run(aclOpExecutor* executor) const {
  const Flavor& flavor = *place_.flavor;
  flavor.Check(flavor.engine().opzExecute(workspace_, workspace_size_, executor, stream_));
  if (place_.device == kCpu) flavor.Check(flavor.engine().aclrtSynchronizeStream(stream_));
}

void Copy(nb::handle dst, nb::handle src, bool non_blocking) {
  const Borrowed to(dst, "dst", /*for_writing=*/true);
  const Borrowed from(src, "src", /*for_writing=*/false);
  const Place place = (to.device() == kCpu ? from : to).place();
  const Flavor& flavor = *place.flavor;
  const Engine& engine = flavor.engine();
  const Owned<aclTensor> destination = to.Describe(flavor);
  const Owned<aclTensor> source = from.Describe(flavor);
  if (place.device == kCpu) {
    const nb::gil_scoped_release no_gil;
    flavor.Check(engine.opzCopy(destination.get(), source.get()));
    return;
  }
  // Nothing else orders the streams of two devices.
  const bool crosses = from.device() != kCpu && from.device() != place.device;
  aclrtStream source_stream = crosses ? from.place().Stream() : nullptr;
  aclrtStream stream = place.Stream();
  const nb::gil_scoped_release no_gil;
  if (crosses) flavor.Check(engine.aclrtSynchronizeStream(source_stream));
  flavor.Check(engine.opzCopyAsync(destination.get(), source.get(), stream));
  const bool has_host_side = to.device() == kCpu || from.device() == kCpu;
  if (crosses || (has_host_side && !non_blocking)) {
    flavor.Check(engine.aclrtSynchronizeStream(stream));
  }
}

}  // namespace opzero::python

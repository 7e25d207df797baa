// cuDNN's calls: handles, and the life of a descriptor from its creation to a plan's execution.
#include <algorithm>
#include <cstdio>
#include <set>
#include <thread>

#include "tests/cuda_sim/libraries/cudnn_attention.h"
#include "tests/cuda_sim/libraries/cudnn_compute.h"
#include "tests/cuda_sim/scheduler.h"

namespace opzero::cuda_sim::cudnn {
namespace {

constexpr cudnnStatus_t kNull = CUDNN_STATUS_BAD_PARAM_NULL_POINTER;
constexpr size_t kWorkspaceAlignment = 16;

struct Context {
  int device;
  cudaStream_t stream = nullptr;
  // What each thread has set and not yet executed on.
  std::map<std::thread::id, cudaStream_t> intended;
};

using Handles = HandleTable<cudnnHandle_t, std::shared_ptr<Context>>;

// Has a lock of its own, so that a call which waits for the machine's counts as under way.
struct HandlesInUse {
  std::mutex mutex;
  std::set<cudnnHandle_t> handles;
};

cudnnStatus_t Call(absl::FunctionRef<void()> body, Purpose purpose = Purpose::kWork) {
  return static_cast<cudnnStatus_t>(
      LibraryCall(VendorLibrary::kCudnn, CUDNN_STATUS_EXECUTION_FAILED_CUDART, body, purpose));
}

Context& ContextOf(cudnnHandle_t handle) {
  Need(Global<Handles>().Holds(handle), kBad, "the handle was destroyed or never created");
  return *Global<Handles>().Get(handle);
}

cudnnStatus_t CallWith(cudnnHandle_t handle, absl::FunctionRef<void(Context&)> body,
                       Purpose purpose = Purpose::kWork) {
  auto& in_use = Global<HandlesInUse>();
  std::unique_lock lock(in_use.mutex);
  const bool alone = in_use.handles.insert(handle).second;
  lock.unlock();
  if (!alone) {
    LastRefusal(VendorLibrary::kCudnn) = Refusal(kBad, "two threads use the handle at once");
    return kBad;
  }
  const cudnnStatus_t status = Call([&] { body(ContextOf(handle)); }, purpose);
  lock.lock();
  in_use.handles.erase(handle);
  return status;
}

void NeedCurrent(int device, const char* what) {
  Need(device == ThisThread().device, kBad, what, " is of device ", device,
       ", but the current device is ", ThisThread().device);
}

int DeviceOfHandle(const Descriptor& descriptor, Attribute handle) {
  return ContextOf(std::bit_cast<cudnnHandle_t>(descriptor.Integer(handle))).device;
}

void NeedCurrentHandle(const Descriptor& descriptor, Attribute handle) {
  if (descriptor.Has(handle)) NeedCurrent(DeviceOfHandle(descriptor, handle), "the handle");
}

// The engine of a configuration, with its graph.
struct Choice {
  explicit Choice(const Descriptor& config)
      : engine(EngineAt(
            config.Child(CUDNN_ATTR_ENGINECFG_ENGINE).Integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX))) {
    const Descriptor& operations =
        config.Child(CUDNN_ATTR_ENGINECFG_ENGINE).Child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
    if (IsAttention(operations)) {
      attention = FlowOf(operations);
    } else {
      graph = GraphOf(operations);
    }
  }

  size_t workspace_bytes() const {
    return attention ? attention->WorkspaceBytes() : engine.WorkspaceBytes(graph);
  }

  Engine engine;
  std::optional<AttentionFlow> attention;  // If so, `graph` is empty.
  OperationGraph graph;
};

Choice ChoiceOfPlan(const Descriptor& plan) {
  return Choice(plan.Child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
}

// A compiled engine is loaded and launched through the driver.
void NeedContext(const Choice& choice) {
  Need(!choice.engine.is_compiled || ThisThread().has_context,
       CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER, "no CUDA context is current in this thread");
}

// The device that was current when each live plan was finalized.
struct PlanDevices {
  std::map<cudnnBackendDescriptor_t, int> of;
};

// What each kernel cache holds.
struct CachedKernels {
  std::map<std::weak_ptr<Descriptor>, std::set<std::string>, std::owner_less<>> of;
};

void CountAttentionCompilation(const Descriptor& plan) {
  const std::optional<AttentionFlow> flow = ChoiceOfPlan(plan).attention;
  if (!flow) return;
  if (flow->is_dynamic && plan.Has(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE)) {
    const DescriptorPtr& cache = plan.Children(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE)[0];
    if (!Global<CachedKernels>().of[cache].insert(flow->KernelKey()).second) return;
  }
  ++Global<Machine>().compilations;
}

Addresses AddressesOf(const Descriptor& pack) {
  const Sizes& ids = pack.Integers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const Sizes& pointers = pack.Integers(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  Need(ids.size() == pointers.size(), kBad, "the pack has ", ids.size(), " ids but ",
       pointers.size(), " pointers");
  Addresses addresses;
  for (size_t i = 0; i < ids.size(); ++i) {
    Need(addresses.emplace(ids[i], PointerTo(pointers[i])).second,
         CUDNN_STATUS_BAD_PARAM_DUPLICATED_ENTRIES, "the pack has id ", ids[i], " twice");
  }
  return addresses;
}

void Check(const Descriptor& descriptor) {
  switch (descriptor.type()) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      if (!IsOnlyForAttention(descriptor)) TensorOf(descriptor);
      break;
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      WindowOf(descriptor);
      break;
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      if (!IsOnlyForAttention(descriptor)) PointwiseOf(descriptor);
      break;
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      AddressesOf(descriptor);
      break;
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      NeedCurrentHandle(descriptor, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
      if (IsAttention(descriptor)) {
        FlowOf(descriptor);
      } else {
        GraphOf(descriptor);
      }
      break;
    case CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR:
      NeedCurrentHandle(descriptor, CUDNN_ATTR_DEVICEPROP_HANDLE);
      NeedCurrent(descriptor.Integer(CUDNN_ATTR_DEVICEPROP_DEVICE_ID, ThisThread().device),
                  "the description");
      break;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      Need(static_cast<uint64_t>(descriptor.Integer(CUDNN_ATTR_ENGINEHEUR_MODE)) <
               CUDNN_HEUR_MODES_COUNT,
           kBad, "no such heuristic mode");
      break;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
      EngineAt(descriptor.Integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
      NeedSupport(GraphOf(descriptor.Child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH)));
      break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      NeedCurrentHandle(descriptor, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
      NeedContext(ChoiceOfPlan(descriptor));
      Need(!ChoiceOfPlan(descriptor).engine.plan_fails,
           CUDNN_STATUS_NOT_SUPPORTED_SHARED_MEMORY_INSUFFICIENT,
           "the engine needs more shared memory than the device has");
      CountAttentionCompilation(descriptor);
      break;
    default:
      if (ConvolutionAttributesOf(descriptor.type()) != nullptr) ConvolutionOf(descriptor);
  }
}

std::vector<Descriptor> ConfigsFrom(const Descriptor& heuristic) {
  const auto& graph = heuristic.Children(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  std::vector<Descriptor> configs;
  for (const int64_t index :
       IsAttention(*graph[0])
           ? SuggestAttentionEngines()
           : SuggestEngines(GraphOf(*graph[0]), heuristic.Integer(CUDNN_ATTR_ENGINEHEUR_MODE))) {
    const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                            {{CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {.children = graph}},
                             {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {.integers = {index}}}});
    configs.push_back(
        {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
         {{CUDNN_ATTR_ENGINECFG_ENGINE, {.children = {std::make_shared<Descriptor>(engine)}}}}});
  }
  return configs;
}

// Where cudnnBackendGetAttribute puts its answer. With no room or no array, it only counts.
struct Reply {
  cudnnBackendAttributeType_t type;
  int64_t room;
  int64_t* count;
  void* elements;

  size_t Begin(cudnnBackendAttributeType_t own_type, int64_t available) const {
    Need(type == own_type, CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "the attribute has type ",
         own_type, ", not ", type);
    Need(room >= 0, kBad, "the requested count is negative");
    Need(count != nullptr || (room > 0 && elements != nullptr), kNull,
         "there is nowhere to put the answer");
    if (count != nullptr) *count = room == 0 ? available : std::min(room, available);
    return elements == nullptr ? 0 : std::min(room, available);
  }

  template <typename T>
  void Give(cudnnBackendAttributeType_t own_type, const std::vector<T>& values) const {
    const size_t given = Begin(own_type, std::ssize(values));
    for (size_t i = 0; i < given; ++i) static_cast<T*>(elements)[i] = values[i];
  }

  // The caller has created the descriptors, and the library fills them.
  void Give(const std::vector<Descriptor>& results) const {
    const size_t given = Begin(CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(results));
    for (size_t i = 0; i < given; ++i) {
      Descriptor& target = *Find(static_cast<cudnnBackendDescriptor_t*>(elements)[i]);
      Need(target.type() == results[i].type() && !target.finalized(),
           CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE, "a result needs a new descriptor of type ",
           results[i].type());
      target = results[i];
    }
  }
};

void Get(const Descriptor& descriptor, Attribute name, const Reply& reply) {
  const auto give_integer = [&](int64_t value) { reply.Give(CUDNN_TYPE_INT64, Sizes{value}); };
  switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
      descriptor.NeedFinalized(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
      return reply.Give(ConfigsFrom(descriptor));
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      descriptor.NeedFinalized(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      return reply.Give({descriptor.Child(name)});
    case CUDNN_ATTR_ENGINECFG_KNOB_CHOICES:
      descriptor.NeedFinalized(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      return reply.Give({});
    case CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE:
      descriptor.NeedFinalized(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      return give_integer(Choice(descriptor).workspace_bytes());
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
      descriptor.NeedFinalized(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      return give_integer(descriptor.Integer(name));
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      descriptor.NeedFinalized(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      return reply.Give(CUDNN_TYPE_NUMERICAL_NOTE,
                        EngineAt(descriptor.Integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)).Notes());
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
      descriptor.NeedFinalized(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      return reply.Give(CUDNN_TYPE_BEHAVIOR_NOTE,
                        EngineAt(descriptor.Integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)).Behavior());
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      descriptor.NeedFinalized(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      return give_integer(ChoiceOfPlan(descriptor).workspace_bytes());
    default:
      throw Refusal(kBad, "the simulator cannot get attribute ", name);
  }
}

void Execute(cudaStream_t stream, const DescriptorPtr& plan, const Descriptor& pack) {
  const Choice choice = ChoiceOfPlan(*plan);
  NeedContext(choice);
  Addresses addresses = AddressesOf(pack);
  const auto need_address = [](const void* address, size_t alignment, const std::string& what) {
    Need(address != nullptr, kNull, "the pack has no address for ", what);
    NeedAligned(address, alignment, CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER, what);
  };
  for (const Tensor& tensor : choice.graph.tensors) {
    if (!tensor.is_virtual)
      need_address(addresses[tensor.id], tensor.alignment, absl::StrCat("tensor ", tensor.id));
  }
  std::function<void(int)> attend;
  if (choice.attention) {
    for (const FlowTensor& tensor : choice.attention->tensors) {
      need_address(addresses[tensor.id], tensor.by_value ? 1 : tensor.alignment,
                   absl::StrCat("tensor ", tensor.id));
    }
    attend = AttentionWork(*choice.attention, choice.engine, addresses);
  }
  const Span workspace = {static_cast<uintptr_t>(pack.Integer(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)),
                          choice.workspace_bytes()};
  if (workspace.size != 0)
    need_address(PointerTo(workspace.begin), kWorkspaceAlignment, "the workspace");
  const auto compute = [=, code = std::weak_ptr(plan)](int device) {
    Require(!choice.engine.is_compiled || !code.expired(), cudaErrorLaunchFailure,
            "a cuDNN plan was destroyed before its compiled code had run");
    attend ? attend(device) : Compute(choice.graph, choice.engine, addresses, device);
  };
  LaunchLibraryWork(stream, {VendorLibrary::kCudnn, attend || choice.graph.fused(), workspace,
                             workspace.size, compute});
}

}  // namespace

extern "C" {

// From 9.21 on, cudnn-frontend would use operations that the stand-in lacks.
size_t cudnnGetVersion() { return std::min(CUDNN_VERSION, 92000); }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (CUDNN_STATUS_CATEGORY(status)) {
    case CUDNN_STATUS_SUCCESS:
      return "CUDNN_STATUS_SUCCESS";
    case CUDNN_STATUS_BAD_PARAM:
      return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED:
      return "CUDNN_STATUS_NOT_SUPPORTED";
    case CUDNN_STATUS_EXECUTION_FAILED:
      return "CUDNN_STATUS_EXECUTION_FAILED";
    default:
      return "a status that the simulator never returns";
  }
}

// Reading it clears it.
void cudnnGetLastErrorString(char* message, size_t max_size) {
  const Refusal last = std::exchange(LastRefusal(VendorLibrary::kCudnn), Refusal(0));
  if (message != nullptr) std::snprintf(message, max_size, "%s", last.what());
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return Call([&] {
    cudnnHandle_t& result = NotNull(handle, kNull, "the result pointer");
    result = Global<Handles>().Add(std::make_shared<Context>(Context{DeviceForNewHandle()}));
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return CallWith(handle, [&](Context&) { Global<Handles>().Take(handle); }, Purpose::kRelease);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  return CallWith(handle, [&](Context& context) {
    NeedCurrent(context.device, "the handle");
    context.stream = context.intended[std::this_thread::get_id()] = streamId;
  });
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* streamId) {
  return CallWith(handle, [&](Context& context) {
    NotNull(streamId, kNull, "the result pointer") = context.stream;
  });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t* descriptor) {
  return Call([&] {
    cudnnBackendDescriptor_t& result = NotNull(descriptor, kNull, "the result pointer");
    result = Global<Descriptors>().Add(std::make_shared<Descriptor>(descriptorType));
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return Call(
      [&] {
        if (descriptor == nullptr) return;
        Find(descriptor);
        Global<Descriptors>().Take(descriptor);
        Global<PlanDevices>().of.erase(descriptor);
      },
      Purpose::kRelease);
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void* arrayOfElements) {
  return Call(
      [&] { Find(descriptor)->Set(attributeName, attributeType, elementCount, arrayOfElements); });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return Call([&] {
    Descriptor& found = *Find(descriptor);
    found.Finalize(Check);
    if (found.type() == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      Global<PlanDevices>().of[descriptor] = ThisThread().device;
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t* elementCount,
                                       void* arrayOfElements) {
  return Call([&] {
    Get(*Find(descriptor), attributeName,
        {attributeType, requestedElementCount, elementCount, arrayOfElements});
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  return CallWith(handle, [&](Context& context) {
    const auto intended = context.intended.extract(std::this_thread::get_id());
    Need(intended.empty() || intended.mapped() == context.stream, kBad,
         "two threads use the handle at once: another has changed its stream");
    Find(executionPlan)->NeedFinalized(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    Find(variantPack)->NeedFinalized(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    NeedCurrent(context.device, "the handle");
    NeedCurrent(Global<PlanDevices>().of.at(executionPlan), "the plan");
    Execute(context.stream, Find(executionPlan), *Find(variantPack));
  });
}

}  // extern "C"

}  // namespace opzero::cuda_sim::cudnn

// opzero._native.core, whose interface is in core.pyi.
#include "nanobind/ndarray.h"
#include "nanobind/stl/string.h"
#include "opdev/primitive.h"
#include "python/extension/copy.h"
#include "python/extension/deferral.h"
#include "python/extension/exit.h"
#include "python/extension/operator.h"

namespace opzero::python {
namespace {

using namespace nb::literals;

// For whatever lets go of the GIL or calls Python.
constexpr nb::call_guard<InCall> kGuard;

PyObject* ExceptionFor(aclError status) {
  switch (status) {
    case ACL_ERROR_INVALID_PARAM:
    case ACL_ERROR_RT_INVALID_DEVICEID:
      return PyExc_ValueError;
    case ACL_ERROR_UNSUPPORTED_DATA_TYPE:
      return PyExc_TypeError;
    case ACL_ERROR_RT_AICORE_EXCEPTION:
      return PyExc_IndexError;
    case ACL_ERROR_BAD_ALLOC:
    case ACL_ERROR_RT_MEMORY_ALLOCATION:
      return PyExc_MemoryError;
    case ACL_ERROR_OP_NOT_FOUND:
      return PyExc_NotImplementedError;
    default:
      return PyExc_RuntimeError;
  }
}

void Translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const op::Error& error) {
    PyErr_SetString(ExceptionFor(error.status()), error.what());
  }
}

op::ParameterKind KindNamed(std::string_view name) {
  const op::KindInfo* kind = std::ranges::find(op::kKinds, name, &op::KindInfo::name);
  if (kind != std::end(op::kKinds)) return static_cast<op::ParameterKind>(kind - op::kKinds);
  op::Fail("there is no kind of parameter ", name);
}

Definition::Step ReadStep(nb::handle entry) {
  Definition::Step step{.kind = nb::cast<std::string>(entry[0])};
  const nb::object value = entry[1];
  if (step.kind == "Literal") {
    step.literal = ToScalar(value, "a literal");
  } else if (step.kind == "Cast" || step.kind == "Bitcast") {
    step.number = Dtype::Named(nb::cast<const char*>(value)).acl();
  } else if (!value.is_none()) {
    step.number = nb::cast<int>(value);
  }
  for (const nb::handle argument : entry[2]) step.arguments.push_back(nb::cast<int>(argument));
  return step;
}

void MakeOperator(Operator* self, const std::string& name, const nb::iterable& parameters,
                  const nb::iterable& steps, const nb::iterable& writes,
                  const nb::iterable& results) {
  Definition definition{.name = name};
  for (const nb::handle parameter : parameters) {
    definition.parameters.emplace_back(nb::cast<std::string>(parameter[0]),
                                       KindNamed(nb::cast<const char*>(parameter[1])));
  }
  for (const nb::handle step : steps) definition.steps.push_back(ReadStep(step));
  for (const nb::handle write : writes) {
    definition.writes.emplace_back(nb::cast<int>(write[0]), nb::cast<int>(write[1]));
  }
  for (const nb::handle result : results) definition.results.push_back(nb::cast<int>(result));
  new (self) Operator(std::move(definition));
}

nb::dict MathFunctions() {
  nb::dict arities;
  for (const op::PrimitiveInfo& info : op::kPrimitives) {
    if (info.floats_only()) arities[nb::str(info.name.data(), info.name.size())] = info.arity;
  }
  return arities;
}

const Flavor& UseCuda(int device) {
  op::Require(device >= 0, "device is ", device, ", not the number of a CUDA device");
  const Flavor& flavor = Flavor::For(device);
  flavor.UseDevice(device);
  return flavor;
}

// A block of device memory as one tensor, which DLPack can export.
nb::object Allocate(nb::handle lengths, nb::handle steps, const char* dtype_name, int device,
                    size_t bytes) {
  const Dtype& dtype = Dtype::Named(dtype_name);
  const Integers shape = ToIntegers(lengths, "shape");
  const Integers strides = ToIntegers(steps, "strides");
  const Flavor& flavor = UseCuda(device);
  void* address = nullptr;
  flavor.Check(
      flavor.engine().aclrtMalloc(&address, std::max<size_t>(bytes, 1), ACL_MEM_MALLOC_HUGE_FIRST));
  using Block = Owned<void, void>;
  const nb::capsule owner(new Block(address, flavor.engine().aclrtFree),
                          [](void* block) noexcept { delete static_cast<Block*>(block); });
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  const nb::dlpack::dtype type = {static_cast<uint8_t>(dtype.code),
                                  static_cast<uint8_t>(op::BitsOf(dtype.type)), 1};
  return nb::ndarray<nb::array_api>(address, sizes.size(), sizes.data(), owner, strides.data(),
                                    type, nb::device::cuda::value, device)
      .cast(nb::rv_policy::reference);
}

void Synchronize(int device) {
  const Flavor& flavor = UseCuda(device);
  {
    const nb::gil_scoped_release no_gil;
    flavor.Check(flavor.engine().aclrtSynchronizeDevice());
  }
  ReleaseCopiedTensors();
}

template <void (Deferral::*kMethod)()>
void OnCurrentDeferral() {
  if (Deferral* deferral = Deferral::Current()) (deferral->*kMethod)();
}

bool RecordsCopy(nb::handle dst, nb::handle src) {
  const Scope* scope = Scope::Current();
  if (scope == nullptr) return false;
  if (dynamic_cast<const Merge*>(scope) != nullptr) return true;
  return nb::isinstance<Virtual>(dst) || nb::isinstance<Virtual>(src) ||
         Borrowed(dst, "dst", /*for_writing=*/true).device() ==
             Borrowed(src, "src", /*for_writing=*/false).device();
}

// Either reshape(2, 3) or reshape((2, 3)).
Integers Spread(const nb::args& values, const char* name) {
  return ToIntegers(values.size() == 1 ? nb::handle(values[0]) : nb::handle(values), name);
}

nb::object ShapeOf(const Virtual& self) { return ToTuple(self.tensor().shape()); }
nb::handle DtypeOf(const Virtual& self) { return Dtype::Of(self.tensor().dtype()).python_name(); }

void RefuseValue(const Virtual& /*self*/, const nb::args& /*args*/, const nb::kwargs& /*kwargs*/) {
  FailType("a virtual tensor has no value; keep() gives it one once the block has ended");
}

int TraverseMerge(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<Merge>(self)->Traverse(visit, arg) : 0;
}

int ClearMerge(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<Merge>(self)->Clear();
  return 0;
}

// These two are in C++, so that a KeyboardInterrupt cannot come between them and the block.
template <typename T>
nb::object EnterBlock(nb::pointer_and_handle<T> self) {
  self.p->Enter();
  return nb::borrow(self.h);
}

template <typename T>
void ExitBlock(T& self, const nb::args& error) {
  self.Exit(!error[0].is_none());
}

void DefineVirtual(nb::module_& module) {
  nb::class_<Virtual> type(module, "Virtual", "A value between merged calls, which has no memory.");
  // Python and NumPy would otherwise answer for the object itself.
  for (const char* method : {"__bool__", "__eq__", "__ne__", "__array__"}) {
    type.def(method, RefuseValue);
  }
  type.def_prop_ro("shape", ShapeOf)
      .def_prop_ro("dtype", DtypeOf)
      .def_prop_ro("ndim", [](const Virtual& self) { return self.tensor().rank(); })
      .def("reshape", [](const Virtual& self,
                         const nb::args& shape) { return self.Reshaped(Spread(shape, "shape")); })
      .def("permute", [](const Virtual& self,
                         const nb::args& axes) { return self.Permuted(Spread(axes, "axes")); })
      .def("__repr__", [](const Virtual& self) {
        return nb::str("Virtual(shape={}, dtype={})").format(ShapeOf(self), DtypeOf(self));
      });
}

void DefineMerging(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(TraverseMerge)},
                                {Py_tp_clear, reinterpret_cast<void*>(ClearMerge)},
                                {0, nullptr}};
  nb::class_<Merge>(module, "Merge", nb::type_slots(slots))
      .def(nb::init<nb::handle, bool>(), "like"_a.none(), "run"_a, kGuard)
      .def("__enter__", EnterBlock<Merge>, kGuard)
      .def("__exit__", ExitBlock<Merge>, kGuard)
      .def("run", &Merge::Run, kGuard, "Runs the calls again, on the same memory.")
      .def("describe", &Merge::Describe, "format"_a = "text",
           "The recorded ops and their kernels, as 'text' or as 'dot' for Graphviz.")
      .def_prop_ro("launch_count", &Merge::launch_count)
      .def_prop_ro("workspace_size", &Merge::workspace_size)
      .def("_empty_like", &Merge::EmptyLike, kGuard);
  module.def("is_merging", [] { return Merge::Current() != nullptr; }, kGuard);

  nb::class_<Deferral>(module, "Deferral")
      .def(nb::init<nb::handle>(), "plan"_a.none())
      .def("__enter__", EnterBlock<Deferral>, kGuard)
      .def("__exit__", ExitBlock<Deferral>, kGuard);
  module.def("flush", OnCurrentDeferral<&Deferral::Flush>, kGuard);
  module.def("defer_next_call", OnCurrentDeferral<&Deferral::DeferNextCall>, kGuard);
  module.def("stop_deferring", OnCurrentDeferral<&Deferral::StopDeferring>, kGuard);
}

}  // namespace

NB_MODULE(core, module) {
  // Tensors' types and the functions that describe them are kept for good.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(Translate);
  WaitForCallsAtExit();

  nb::class_<Operator>(module, "Operator")
      .def("__init__", MakeOperator, "name"_a, "parameters"_a, "steps"_a = nb::tuple(),
           "writes"_a = nb::tuple(), "results"_a = nb::tuple(), kGuard)
      .def("call", &Operator::Call, "values"_a, "out"_a.none(), kGuard);
  DefineVirtual(module);
  DefineMerging(module);
  module.def("math_functions", MathFunctions);
  module.def("records_copy", RecordsCopy, "dst"_a.none(), "src"_a.none(), kGuard);
  module.def("copy", Copy, "dst"_a.none(), "src"_a.none(), "non_blocking"_a, kGuard);
  module.def("allocate", Allocate, kGuard);
  module.def("synchronize", Synchronize, kGuard);
  module.def("select_flavor", Flavor::Select);
  module.def("forget_frameworks", Framework::ForgetAll);
}

}  // namespace opzero::python

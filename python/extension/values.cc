#include "python/extension/values.h"

#include <algorithm>
#include <array>

namespace opzero::python {
namespace {

using enum op::DataType;

constexpr Dtype kDtypes[] = {
    {kFloat32, kDLFloat, "float32"},
    {kFloat64, kDLFloat, "float64"},
    {kFloat16, kDLFloat, "float16"},
    {kBFloat16, kDLBfloat, "bfloat16"},
    {kInt64, kDLInt, "int64"},
    {kInt32, kDLInt, "int32"},
    {kInt16, kDLInt, "int16"},
    {kInt8, kDLInt, "int8"},
    {kBool, kDLBool, "bool"},
    {kUInt8, kDLUInt, "uint8"},
    {kUInt16, kDLUInt, "uint16"},
    {kUInt32, kDLUInt, "uint32"},
    {kUInt64, kDLUInt, "uint64"},
    {kComplex64, kDLComplex, "complex64"},
    {kComplex128, kDLComplex, "complex128"},
};

op::Scalar WholeScalar(nb::handle value, std::string_view name) {
  int overflow = 0;
  const int64_t whole = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow == 0) return whole;
  uint64_t large = 0;
  op::Require(nb::try_cast(value, large), name, " does not fit in 64 bits");
  return large;
}

}  // namespace

const Dtype* Dtype::Find(DLDataType type) {
  for (const Dtype& dtype : kDtypes) {
    if (dtype.code == type.code && op::BitsOf(dtype.type) == type.bits && type.lanes == 1) {
      return &dtype;
    }
  }
  return nullptr;
}

const Dtype& Dtype::Of(op::DataType type) {
  const Dtype* dtype = std::ranges::find(kDtypes, type, &Dtype::type);
  if (dtype == std::end(kDtypes)) FailType("Python has no dtype ", static_cast<int>(type));
  return *dtype;
}

const Dtype& Dtype::Named(std::string_view name) {
  const Dtype* dtype = std::ranges::find(kDtypes, name, &Dtype::name);
  if (dtype == std::end(kDtypes)) FailType("opzero has no dtype ", name);
  return *dtype;
}

nb::handle Dtype::python_name() const {
  static std::array<PyObject*, std::size(kDtypes)> names{};
  PyObject*& known = names[this - kDtypes];
  if (known == nullptr) known = PyUnicode_InternFromString(name);
  return known;
}

void FailExpected(std::string_view name, nb::handle value, const char* expected) {
  FailType(name, " must be ", expected, ", not ", nb::inst_name(value).c_str());
}

bool IsNumpyScalar(nb::handle value) {
  static const nb::handle kGeneric =
      nb::object(nb::module_::import_("numpy").attr("generic")).release();
  return nb::isinstance(value, kGeneric);
}

op::Scalar ToScalar(nb::handle value, std::string_view name) {
  PyObject* object = value.ptr();
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_CheckExact(object)) return WholeScalar(value, name);
  if (PyFloat_Check(object)) return PyFloat_AsDouble(object);
  if (PyLong_Check(object)) return WholeScalar(value, name);
  if (PyComplex_Check(object)) {
    return std::complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  }
  if (IsNumpyScalar(value)) {
    // A long double's item is itself.
    const nb::object item = value.attr("item")();
    if (!IsNumpyScalar(item)) return ToScalar(item, name);
  }
  FailExpected(name, value, "a number");
}

int64_t ToInteger(nb::handle value, std::string_view name) {
  if (PyIndex_Check(value.ptr()) == 0) FailExpected(name, value, "an integer");
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (integer == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  op::Require(overflow == 0, name, " does not fit in int64");
  return integer;
}

double ToDouble(nb::handle value, std::string_view name) {
  double real = 0;
  if (!nb::try_cast(value, real)) FailExpected(name, value, "a real number");
  return real;
}

bool ToBool(nb::handle value, std::string_view name) {
  if (!PyBool_Check(value.ptr()) && !IsNumpyScalar(value)) FailExpected(name, value, "a bool");
  return static_cast<bool>(nb::bool_(value));
}

Integers ToIntegers(nb::handle value, std::string_view name) {
  if (value.is_none()) return {};
  if (PySequence_Check(value.ptr()) == 0) return {ToInteger(value, name)};
  Integers integers;
  for (const nb::handle entry : value) integers.push_back(ToInteger(entry, name));
  return integers;
}

nb::object ToTuple(std::span<const int64_t> values) {
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(values)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (Py_ssize_t i = 0; i < std::ssize(values); ++i) {
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  }
  return tuple;
}

}  // namespace opzero::python

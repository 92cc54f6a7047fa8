#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>

#include "base/errors.h"
#include "base/limits.h"

namespace brink::python {
namespace {

struct NumpyType {
  ElementType type;
  int number;
  char kind;
};

constexpr NumpyType kNumpyTypes[] = {
    {ElementType::f32, NPY_FLOAT32, 'f'}, {ElementType::f64, NPY_FLOAT64, 'f'}, {ElementType::f16, NPY_FLOAT16, 'f'},
    {ElementType::i8, NPY_INT8, 'i'},     {ElementType::i16, NPY_INT16, 'i'},   {ElementType::i32, NPY_INT32, 'i'},
    {ElementType::i64, NPY_INT64, 'i'},   {ElementType::u8, NPY_UINT8, 'u'},    {ElementType::u16, NPY_UINT16, 'u'},
    {ElementType::u32, NPY_UINT32, 'u'},  {ElementType::u64, NPY_UINT64, 'u'},  {ElementType::boolean, NPY_BOOL, 'b'}};

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

/// A new reference, for one of the NumPy functions that steal it.
PyArray_Descr* new_descriptor(ElementType type) {
  for (const NumpyType& known : kNumpyTypes) {
    if (known.type == type) return PyArray_DescrFromType(known.number);
  }
  PyObject* package = PyImport_ImportModule("ml_dtypes");
  if (package == nullptr) {
    PyErr_Clear();
    throw Unsupported("NumPy has no type for {}\n  hint: pip install ml_dtypes", type);
  }
  const nb::object scalar = nb::steal(package).attr("bfloat16");
  PyArray_Descr* descriptor = nullptr;
  if (PyArray_DescrConverter(scalar.ptr(), &descriptor) == 0) throw nb::python_error();
  return descriptor;
}

std::optional<ElementType> element_type(nb::handle array) {
  const PyArray_Descr* descriptor = PyArray_DESCR(as_array(array));
  const auto size = static_cast<size_t>(PyArray_ITEMSIZE(as_array(array)));
  if (descriptor->type_num >= NPY_USERDEF) {
    const bool is_bf16 = std::string_view(descriptor->typeobj->tp_name).ends_with("bfloat16");
    return is_bf16 ? std::optional(ElementType::bf16) : std::nullopt;
  }
  for (const NumpyType& known : kNumpyTypes) {
    if (known.kind == descriptor->kind && size_of(known.type) == size) return known.type;
  }
  return std::nullopt;
}

nb::object any_array(nb::handle value, std::optional<ElementType> wanted) {
  PyObject* object = value.ptr();
  if (PyArray_Check(object)) return nb::borrow(value);
  const bool is_untyped =
      PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) || PyFloat_CheckExact(object);
  if (!is_untyped && nb::hasattr(value, "__dlpack__")) {
    static const nb::handle from_dlpack = nb::object(nb::module_::import_("numpy").attr("from_dlpack")).release();
    return from_dlpack(value);
  }
  nb::object array = checked(PyArray_FROM_O(object));
  const auto found = element_type(array);
  if (!is_untyped || !wanted || !found) return array;
  const bool would_round = is_float(*found) && !is_float(*wanted) && PyArray_SIZE(as_array(array)) > 0;
  if (would_round || *found == *wanted) return array;
  // NumPy checks the range of Python's integers alone; its own would wrap around.
  const nb::object numbers = is_float(*wanted) || PyArray_SIZE(as_array(array)) == 0 ? array : array.attr("tolist")();
  return checked(PyArray_FromAny(numbers.ptr(), new_descriptor(*wanted), 0, 0, NPY_ARRAY_FORCECAST, nullptr));
}

nb::object array_over(const Tensor& tensor, int flags) {
  if (!tensor) return nb::none();
  if (!tensor.owner()) return array_over(tensor.clone(), flags);
  std::array<npy_intp, limits::kRank> sizes{};
  std::copy(tensor.shape().begin(), tensor.shape().end(), sizes.begin());
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, new_descriptor(tensor.type()), static_cast<int>(tensor.rank()),
                                   sizes.data(), nullptr, const_cast<std::byte*>(tensor.data()), flags, nullptr));
  using Owner = std::shared_ptr<const void>;
  nb::capsule base(new Owner(tensor.owner()), [](void* owner) noexcept { delete static_cast<Owner*>(owner); });
  if (PyArray_SetBaseObject(as_array(array), base.release().ptr()) != 0) throw nb::python_error();
  return array;
}

}  // namespace

void import_numpy() {
  if (_import_array() != 0) throw nb::python_error();
}

nb::object dtype_of(ElementType type) { return nb::steal(reinterpret_cast<PyObject*>(new_descriptor(type))); }

Tensor to_tensor(nb::handle value, std::string_view role, std::string_view name, std::optional<ElementType> wanted) {
  nb::object array = any_array(value, wanted);
  const auto type = element_type(array);
  if (!type) {
    const nb::handle dtype = reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(array)));
    const std::string held = array.is(value) ? format(" of {}", std::string(nb::str(dtype).c_str())) : "";
    throw InvalidArgument("{} '{}' must be an array of real numbers, but is given a {}{}", role, name,
                          Py_TYPE(value.ptr())->tp_name, held);
  }
  if (!PyArray_ISCARRAY_RO(as_array(array))) {
    array = checked(PyArray_FromArray(as_array(array), new_descriptor(*type), NPY_ARRAY_CARRAY_RO));
  }
  const npy_intp* sizes = PyArray_DIMS(as_array(array));
  return Tensor::wrap(*type, {sizes, sizes + PyArray_NDIM(as_array(array))}, PyArray_DATA(as_array(array)),
                      keep(array));
}

nb::object to_array(const Tensor& tensor) { return array_over(tensor, NPY_ARRAY_CARRAY); }
nb::object to_read_only_array(const Tensor& tensor) { return array_over(tensor, NPY_ARRAY_CARRAY_RO); }

}  // namespace brink::python

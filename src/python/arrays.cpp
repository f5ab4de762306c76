#include "src/python/arrays.hpp"

#include <bit>
#include <cstring>

#include <nanobind/ndarray.h>

// nanobind's own exchange goes through DLPack, which takes several times as long for each array.
#define NPY_NO_DEPRECATED_API NPY_1_19_API_VERSION
#include <numpy/arrayobject.h>

namespace inlay::python {
namespace {

/// At first use, so that the `inlay` command and the hosts need not wait for it.
void import_numpy() {
  if (PyArray_API != nullptr) return;
  int status = 0;
  enter_python([&] { status = PyArray_ImportNumPyAPI(); });
  if (status < 0) throw nb::python_error();
}

/// `kind` is NumPy's letter.
std::optional<DataType> type_of(char kind, std::size_t size) {
  using enum DataType;
  constexpr DataType floats[] = {f16, f32, f64};
  constexpr DataType integers[][2] = {{i8, u8}, {i16, u16}, {i32, u32}, {i64, u64}};
  if (!std::has_single_bit(size) || size > 8) return std::nullopt;
  const int width = std::countr_zero(size);
  if (kind == 'f' && width > 0) return floats[width - 1];
  if (kind == 'i' || kind == 'u') return integers[width][kind == 'u' ? 1 : 0];
  return kind == 'b' && width == 0 ? std::optional(boolean) : std::nullopt;
}

std::optional<DataType> type_of(PyArrayObject* array) {
  const PyArray_Descr* descriptor = PyArray_DESCR(array);
  if (PyTypeNum_ISUSERDEF(descriptor->type_num)) {
    const bool is_bf16 = std::strcmp(descriptor->typeobj->tp_name, "ml_dtypes.bfloat16") == 0;
    return is_bf16 ? std::optional(DataType::bf16) : std::nullopt;
  }
  return type_of(descriptor->kind, static_cast<std::size_t>(PyArray_ITEMSIZE(array)));
}

std::optional<DataType> type_of(nb::dlpack::dtype type) {
  using Code = nb::dlpack::dtype_code;
  if (type.lanes != 1 || type.bits % 8 != 0) return std::nullopt;
  switch (static_cast<Code>(type.code)) {
    case Code::Bfloat: return DataType::bf16;
    case Code::Float: return type_of('f', type.bits / 8U);
    case Code::Int: return type_of('i', type.bits / 8U);
    case Code::UInt: return type_of('u', type.bits / 8U);
    case Code::Bool: return type_of('b', type.bits / 8U);
    default: return std::nullopt;
  }
}

/// A new reference.
PyArray_Descr* descriptor_of(DataType type) {
  constexpr int numbers[detail::data_type_count] = {
      NPY_FLOAT32, NPY_FLOAT16, NPY_NOTYPE, NPY_FLOAT64, NPY_INT8,   NPY_UINT8, NPY_INT16,
      NPY_UINT16,  NPY_INT32,   NPY_UINT32, NPY_INT64,   NPY_UINT64, NPY_BOOL};
  if (type != DataType::bf16) return PyArray_DescrFromType(numbers[static_cast<int>(type)]);
  nb::object descriptor = call_helper("inlay_runtime._arrays", "dtype_of", to_text("bfloat16"));
  return reinterpret_cast<PyArray_Descr*>(descriptor.release().ptr());
}

/// An array over memory that `owner` keeps alive. Without `strides` it is dense.
template <class Owner>
nb::object array_over(const AnyView& view, const npy_intp* strides, bool writable, Owner owner) {
  import_numpy();
  npy_intp dims[max_rank] = {};
  std::copy(view.shape.begin(), view.shape.end(), dims);
  nb::capsule base(new Owner(std::move(owner)),
                   [](void* held) noexcept { delete static_cast<Owner*>(held); });
  nb::object array = nb::steal(
      PyArray_NewFromDescr(&PyArray_Type, descriptor_of(view.type), view.shape.rank(), dims, strides,
                           const_cast<void*>(view.data), writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (!array.is_valid() ||
      PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), base.release().ptr()) != 0)
    throw nb::python_error();
  return array;
}

std::optional<Borrowed> borrow_as_it_is(nb::handle value) {
  if (!PyArray_Check(value.ptr())) return std::nullopt;
  auto* array = reinterpret_cast<PyArrayObject*>(value.ptr());
  const std::optional<DataType> type = type_of(array);
  if (!type || !PyArray_ISCARRAY_RO(array)) return std::nullopt;
  Borrowed borrowed{nb::borrow(value), {*type, {}, PyArray_DATA(array)}, PyArray_ISWRITEABLE(array) != 0};
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis)
    borrowed.view.shape.push_back(PyArray_DIM(array, axis));
  return borrowed;
}

/// Unlike `numpy.from_dlpack` it takes bfloat16. None for what is not on the host, or has no such type.
nb::object from_capsule(nb::handle value) {
  nb::ndarray<> writable;
  nb::ndarray<nb::ro> tensor;
  if (nb::try_cast(value, writable, false)) {
    tensor = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(value, tensor, false)) {
    return nb::none();
  }
  const std::optional<DataType> type = type_of(tensor.dtype());
  const int device = tensor.device_type();
  if (!type || tensor.ndim() > max_rank ||
      (device != nb::device::cpu::value && device != nb::device::cuda_host::value))
    return nb::none();
  AnyView view(*type, {}, tensor.data());
  npy_intp strides[max_rank] = {};
  for (std::size_t axis = 0; axis < tensor.ndim(); ++axis) {
    view.shape.push_back(static_cast<std::int64_t>(tensor.shape(axis)));
    strides[axis] = tensor.stride(axis) * static_cast<npy_intp>(size_of(*type));
  }
  return array_over(view, strides, writable.is_valid(), std::move(tensor));
}

template <class Number>
nb::tuple tuple_of(const std::vector<Number>& numbers) {
  nb::list list;
  for (const Number number : numbers) list.append(number);
  return nb::tuple(list);
}

}  // namespace

Borrowed borrow(const std::string& name, nb::handle value, Copy copy, Ports ports, Ports more_ports) {
  import_numpy();
  if (std::optional<Borrowed> borrowed = borrow_as_it_is(value)) return std::move(*borrowed);
  nb::object type = nb::none();
  for (const Ports list : {more_ports, ports}) {
    for (const PortInfo& port : list) {
      if (port.name == name) type = to_text(to_string(port.type));
    }
  }
  const nb::object array =
      call_helper("inlay_runtime._arrays", "as_array", to_text(name), value, type, copy == Copy::if_needed);
  std::optional<Borrowed> borrowed = borrow_as_it_is(array);
  if (!borrowed) {
    const nb::object given = call_helper("inlay_runtime._arrays", "type_name_of", array);
    check(fail(ErrorCode::invalid_argument, '\'', name, "' was given ", from_text(given),
               ", which is not one of Inlay's element types"));
  }
  return std::move(*borrowed);
}

void for_each_input(nb::handle inputs, Ports ports, FunctionRef<void(std::string, nb::handle)> take) {
  const nb::object dict = PyDict_CheckExact(inputs.ptr())
                              ? nb::borrow(inputs)
                              : call_helper("inlay_runtime._arrays", "as_dict", inputs, describe(ports));
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict.ptr(), &position, &name, &value) != 0;) {
    const nb::object held = nb::borrow(value);  // Converting it may let another thread change the dict.
    take(from_text(name), held);
  }
}

nb::object to_array(AnyTensor tensor) { return array_over(tensor, nullptr, true, tensor.storage()); }

nb::list describe(Ports ports) {
  nb::list described;
  for (const PortInfo& port : ports) {
    nb::list shape;
    for (int axis = 0; axis < port.shape.rank(); ++axis) {
      const bool is_named = axis < std::ssize(port.dimension_names) && !port.dimension_names[axis].empty();
      shape.append(is_number(port.shape[axis]) ? nb::cast(port.shape[axis])
                   : is_named                  ? to_text(port.dimension_names[axis])
                                               : nb::none());
    }
    nb::object quantization = nb::none();
    if (const auto& given = port.quantization)
      quantization =
          nb::make_tuple(tuple_of(given->scales), tuple_of(given->zero_points), given->axis, given->block);
    described.append(nb::make_tuple(to_text(port.name), to_text(to_string(port.type)),
                                    port.shape.has_rank() ? nb::object(nb::tuple(shape)) : nb::none(),
                                    quantization));
  }
  return described;
}

void bind_arrays(nb::module_& module) { module.def("from_capsule", from_capsule); }

}  // namespace inlay::python

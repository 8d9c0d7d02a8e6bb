#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstring>
#include <exception>

#include "kernel.h"

namespace {

std::vector<float> floats(const char* bytes, Py_ssize_t size) {
  std::vector<float> values(size / sizeof(float));
  std::memcpy(values.data(), bytes, values.size() * sizeof(float));
  return values;
}

PyObject* py_saxpy(PyObject*, PyObject* args) {
  float a;
  const char *x, *y;
  Py_ssize_t x_size, y_size;
  if (!PyArg_ParseTuple(args, "fy#y#", &a, &x, &x_size, &y, &y_size)) return nullptr;
  if (x_size != y_size) return PyErr_Format(PyExc_ValueError, "x and y differ in length");
  try {
    std::vector<float> result = saxpy(a, floats(x, x_size), floats(y, y_size));
    return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(result.data()),
                                     result.size() * sizeof(float));
  } catch (const std::exception& error) {
    return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  }
}

PyObject* py_compiled_archs(PyObject*, PyObject*) {
  std::vector<int> archs = compiled_archs();
  PyObject* list = PyList_New(archs.size());
  for (size_t i = 0; list && i < archs.size(); ++i) {
    PyList_SET_ITEM(list, i, PyLong_FromLong(archs[i]));
  }
  return list;
}

PyMethodDef methods[] = {
    {"saxpy", py_saxpy, METH_VARARGS, "a * x + y, for float32 bytes"},
    {"compiled_archs", py_compiled_archs, METH_NOARGS, "as nvcc numbers them: 750"},
    {},
};
PyModuleDef module = {PyModuleDef_HEAD_INIT, "_saxpy", nullptr, 0, methods};

}  // namespace

PyMODINIT_FUNC PyInit__saxpy() { return PyModule_Create(&module); }

#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <string>

// The module `suture._core`, which is the public C++ API nearly word for word. The package makes it Pythonic.
namespace suture::python {

namespace nb = nanobind;

void bind_results(nb::module_& module);
void bind_handles(nb::module_& module);
void bind_rules(nb::module_& module);
void bind_model(nb::module_& module);
void bind_torch(nb::module_& module);
void bind_edits(nb::module_& module);
void bind_verify(nb::module_& module);

}  // namespace suture::python

/// In place of nanobind's own, since names and paths need not be UTF-8. Other bytes travel as they do in `os.fsdecode`.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const object encoded = PyUnicode_Check(source.ptr())
                               ? steal(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"))
                               : borrow(source);
    if (!encoded.is_valid()) PyErr_Clear();
    if (!encoded.is_valid() || !PyBytes_Check(encoded.ptr())) return false;
    value.assign(PyBytes_AsString(encoded.ptr()), PyBytes_Size(encoded.ptr()));
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  }
};

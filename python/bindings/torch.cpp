// Lets the user's own PyTorch play libtorch's part, through the class of python/suture/_torch/backend.py.

#include "torchscript/helper/torch.hpp"

#include <nanobind/stl/complex.h>

#include <algorithm>
#include <array>

#include "bindings.hpp"
#include "torchscript/client.hpp"
#include "torchscript/helper/serve.hpp"

namespace suture::python {
namespace {

using namespace libtorch;
using Strings = std::vector<std::string>;
using libtorch::Parameter;

/// In the order of `Handle::Kind`.
constexpr std::array kind_names{"tensor",      "sparse",   "quantized", "list",    "tuple", "dict",
                                "enumeration", "instance", "module",    "foreign", "other"};

template <class Wanted>
Wanted field(nb::handle record, const char* name) {
  return nb::cast<Wanted>(record.attr(name));
}

template <class Convert>
auto each(nb::handle records, const Convert& convert) {
  std::vector<std::invoke_result_t<Convert, nb::handle>> converted;
  for (const nb::handle record : records) converted.push_back(convert(record));
  return converted;
}

/// An exception loses its Python traceback, which would hide the cause.
template <class... Arguments>
nb::object call(nb::handle function, Arguments&&... arguments) {
  try {
    return function(std::forward<Arguments>(arguments)...);
  } catch (const nb::python_error& error) {
    const auto message = nb::cast<std::string>(nb::str(error.value()));
    if (error.matches(nb::module_::import_("suture").attr("UsageError"))) throw Error(Status::usage, message);
    throw std::runtime_error(message);
  }
}

const nb::object& native(const Handle& handle) { return std::any_cast<const nb::object&>(handle.native); }

nb::list natives(const Objects& objects) {
  nb::list list;
  const auto append = [&]<class Held>(const Held& held) {
    if constexpr (std::is_same_v<Held, std::monostate>)
      list.append(nb::none());
    else if constexpr (std::is_same_v<Held, Handle>)
      list.append(native(held));
    else
      list.append(held);
  };
  for (const Object& object : objects) std::visit(append, object);
  return list;
}

Annotation annotation_of(nb::handle record) {
  return {field<std::string>(record, "kind"), field<std::string>(record, "text"),
          each(record.attr("items"), annotation_of), field<Strings>(record, "fields")};
}

class PythonTorch final : public Torch {
 public:
  explicit PythonTorch(nb::object backend) : backend_(std::move(backend)) {}

  std::string release() const override { return nb::cast<std::string>(ask("release")); }

  Memory memory(const Handle& tensor) override {
    const nb::object record = ask("memory", native(tensor));
    return {field<std::int64_t>(record, "scalar_type"),
            field<std::string>(record, "dtype_name"),
            field<Ints>(record, "shape"),
            field<Ints>(record, "strides"),
            field<std::int64_t>(record, "offset"),
            static_cast<char*>(PyLong_AsVoidPtr(record.attr("storage").ptr())),
            field<std::uint64_t>(record, "storage_length"),
            field<bool>(record, "is_lazy")};
  }

  Handle container(Handle::Kind kind, const Objects& items) override {
    return {kind, ask("container", kind_names.at(static_cast<std::size_t>(kind)), natives(items))};
  }

  Objects items(const Handle& container) override { return objects_of(ask("items", native(container))); }

  std::string class_of(const Handle& object) override { return nb::cast<std::string>(ask("class_of", native(object))); }

  std::int64_t address_of(const Handle& object) override {
    return nb::cast<std::int64_t>(ask("address_of", native(object)));
  }

  Strings attribute_names(const Handle& object) override {
    return nb::cast<Strings>(ask("attribute_names", native(object)));
  }

  Object attribute(const Handle& object, const std::string& name) override {
    return object_of(ask("attribute", native(object), name));
  }

  Strings method_names(const Handle& object) override { return nb::cast<Strings>(ask("method_names", native(object))); }

  Object call_method(const Handle& object, const std::string& name, const Objects& arguments) override {
    return object_of(ask("call_method", native(object), name, natives(arguments)));
  }

  std::vector<Overload> overloads(const std::string& name) override {
    return each(ask("overloads", name), [this](nb::handle record) {
      return Overload{field<std::string>(record, "name"), parameters_of(record.attr("parameters")),
                      field<bool>(record, "takes_more"), field<std::optional<std::size_t>>(record, "result_count"),
                      [this, kernel = nb::getattr(record, "call")](const Objects& arguments) {
                        return objects_of(call(kernel, natives(arguments)));
                      }};
    });
  }

  void declare(const std::string& schema) override { ask("declare", schema); }
  void load_library(const std::string& path) override { ask("load_library", path); }
  void load_torchvision() override { ask("load_torchvision"); }

  Handle load(const Survey& survey, Purpose purpose) override {
    nb::dict records_to_map;
    if (purpose == Purpose::reading) {
      for (const auto& [offset, record] : survey.records)
        records_to_map[nb::cast(record.name)] = nb::make_tuple(offset, record.length);
    }
    return {Handle::Kind::module, ask("load", survey.file->path(), purpose == Purpose::running, records_to_map)};
  }

  std::optional<std::uint64_t> offset_in_file(const char* storage) override {
    return nb::cast<std::optional<std::uint64_t>>(ask("offset_in_file", reinterpret_cast<std::uintptr_t>(storage)));
  }

  std::optional<Block> code(const std::string& function, Calls calls) override {
    const nb::object record = ask("code", function, calls == Calls::inlined);
    return record.is_none() ? std::nullopt : std::optional(block_of(record));
  }

  std::vector<Parameter> parameters(const std::string& function) override {
    return parameters_of(ask("parameters", function));
  }

  std::map<std::int64_t, std::string> value_types(const std::string& function) override {
    return nb::cast<std::map<std::int64_t, std::string>>(ask("value_types", function));
  }

  void inline_calls(const std::string& function) override { ask("inline_calls", function); }
  void patch(const std::string& function, const exchange::Plan& plan) override { ask("patch", function, plan); }
  void save(const std::string& path, const std::string& original) override { ask("save", path, original); }

 private:
  template <class... Arguments>
  nb::object ask(const char* method, Arguments&&... arguments) const {
    return call(backend_.attr(method), std::forward<Arguments>(arguments)...);
  }

  Object object_of(nb::handle value) const {
    if (value.is_none()) return {};
    if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
    if (nb::isinstance<nb::int_>(value)) return nb::cast<std::int64_t>(value);
    if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
    if (PyComplex_Check(value.ptr())) return nb::cast<std::complex<double>>(value);
    if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
    const auto kind = nb::cast<std::string>(ask("kind_of", value));
    if (kind == "none") return {};
    if (kind == "device") return field<std::string>(value, "type");
    return Handle{static_cast<Handle::Kind>(std::ranges::find(kind_names, kind) - kind_names.begin()),
                  nb::borrow(value)};
  }

  Objects objects_of(nb::handle values) const {
    return each(values, [this](nb::handle value) { return object_of(value); });
  }

  std::vector<Parameter> parameters_of(nb::handle records) const {
    return each(records, [this](nb::handle record) {
      return Parameter{
          field<std::string>(record, "name"), annotation_of(record.attr("annotation")),
          field<bool>(record, "has_fallback") ? std::optional(object_of(record.attr("fallback"))) : std::nullopt,
          field<int>(record, "length")};
    });
  }

  Statement statement_of(nb::handle record) const {
    return {.kind = field<std::string>(record, "kind"),
            .overload = field<std::optional<std::string>>(record, "overload"),
            .inputs = field<Ints>(record, "inputs"),
            .outputs = field<Ints>(record, "outputs"),
            .name = field<std::string>(record, "name"),
            .receiver = field<std::string>(record, "receiver"),
            .constant = object_of(record.attr("constant")),
            .range = field<Ints>(record, "range"),
            .types = each(record.attr("types"), annotation_of),
            .blocks = each(record.attr("blocks"), [this](nb::handle block) { return block_of(block); }),
            .source = source_in_stack(field<std::string>(record, "stack"))};
  }

  Block block_of(nb::handle record) const {
    return {field<Ints>(record, "inputs"),
            each(record.attr("statements"), [this](nb::handle statement) { return statement_of(statement); }),
            field<Ints>(record, "outputs")};
  }

  nb::object backend_;
};

}  // namespace

void bind_torch(nb::module_& module) {
  using exchange::Plan;
  using exchange::Step;
  nb::class_<Plan> plan(module, "ScriptPlan");
  nb::class_<Step>(module, "ScriptStep")
      .def_ro("position", &Step::position)
      .def_ro("code", &Step::code)
      .def_ro("rule", &Step::rule)
      .def_ro("inputs", &Step::inputs)
      .def_ro("outputs", &Step::outputs)
      .def_ro("blocks", &Step::blocks);
  plan.def_ro("steps", &Plan::steps).def_ro("outputs", &Plan::outputs);

  module.def("serve_torch", [](nb::object backend, const Strings& words) {
    PythonTorch torch(std::move(backend));
    return static_cast<int>(serve(torch, words));
  });
  module.def("refuse_torch", [](const std::string& cause) { return static_cast<int>(refuse(Status::file, cause)); });
  module.def("set_fallback_helper", set_fallback_helper);
}

}  // namespace suture::python

#include "suture/graph/rules.hpp"

#include "bindings.hpp"
#include "suture/graph/errors.hpp"

namespace suture::python {
namespace {

using graph::Match;
using graph::Operand;
using graph::Operands;
using graph::Rules;
using Text = const std::string&;
using Function = nb::typed<nb::callable, std::variant<Operands, std::string>(Match)>;
using Other = const Operand&;

/// The function returns its operands, or else its reason to decline.
graph::Replacement replacement_by(const Function& function) {
  return [function](const Match& match) {
    // A copy, since Python may keep it.
    const nb::object result = function(nb::cast(match, nb::rv_policy::copy));
    if (nb::isinstance<nb::str>(result)) throw graph::Decline(nb::cast<std::string>(result));
    return nb::cast<Operands>(result);
  };
}

}  // namespace

void bind_rules(nb::module_& module) {
  nb::enum_<Operand::Kind>(module, "Kind")
      .value("none", Operand::Kind::none)
      .value("number", Operand::Kind::number)
      .value("tensor", Operand::Kind::tensor)
      .value("list", Operand::Kind::list)
      .value("string", Operand::Kind::string)
      .value("dtype", Operand::Kind::dtype);
  nb::class_<Operand>(module, "Operand")
      .def(nb::init())
      .def(nb::init<bool>())
      .def(nb::init<std::int64_t>())
      .def(nb::init<double>())
      .def(nb::init<std::string>())
      .def(nb::init<graph::Tensor>())
      .def_static("of_items", &Operand::list)
      .def_static("of_dtype", [](Text name) { return Operand::dtype(name); })
      .def("kind", &Operand::kind)
      .def("type", &Operand::type)
      .def("constant", &Operand::constant)
      .def("items", &Operand::items)
      .def("text", &Operand::text)
      .def("value", &Operand::value)
      .def("size", &Operand::size)
      .def("to", [](Other self, Text dtype) { return self.to(dtype); })
      .def("plus", [](Other a, Other b) { return a + b; })
      .def("minus", [](Other a, Other b) { return a - b; })
      .def("times", [](Other a, Other b) { return a * b; })
      .def("over", [](Other a, Other b) { return a / b; })
      .def("floor_div", &graph::floor_div)
      .def("negated", [](Other a) { return -a; });
  module.def("ops", [](std::size_t count, Text name, const Operands& arguments, const graph::Keywords& keywords) {
    return graph::ops(count, name, arguments, keywords);
  });

  nb::class_<Match>(module, "Match")
      .def_ro("arguments", &Match::arguments, nb::rv_policy::copy)
      .def_ro("named", &Match::named, nb::rv_policy::copy)
      .def_ro("nodes", &Match::nodes, nb::rv_policy::copy);
  nb::class_<Rules>(module, "Rules")
      .def(nb::init())
      .def("add_text", [](Rules& self, Text text) { self.add_text(text); })
      .def("add_file", [](Rules& self, Text path) { self.add_file(path); })
      .def("add", [](Rules& self, Text name, Text pattern,
                     const Function& function) { self.add(name, pattern, replacement_by(function)); })
      .def("add_lowering",
           [](Rules& self, Text op, const Function& function) { self.add_lowering(op, replacement_by(function)); });
}

}  // namespace suture::python

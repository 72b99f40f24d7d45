#include "suture/graph/handles.hpp"

#include <nanobind/ndarray.h>

#include "bindings.hpp"
#include "handles/literals.hpp"

namespace suture::python {
namespace {

using graph::Graph;
using graph::Handle;
using graph::Node;
using graph::Tensor;
using graph::Value;
using Text = const std::string&;
using Bytes = nb::ndarray<nb::numpy, const std::uint8_t, nb::ndim<1>, nb::c_contig>;

Bytes bytes_of(const Tensor& tensor) {
  using Data = std::shared_ptr<const char>;
  auto* data = new Data(tensor.data());
  const nb::capsule owner(data, [](void* held) noexcept { delete static_cast<Data*>(held); });
  return {reinterpret_cast<const std::uint8_t*>(data->get()), {tensor.byte_count()}, owner};
}

void bind_tensor(nb::module_& module) {
  nb::class_<graph::Type>(module, "Type")
      .def(nb::init<std::string, std::optional<graph::Shape>>(), nb::arg(), nb::arg().none())
      .def_ro("dtype", &graph::Type::dtype)
      .def_ro("shape", &graph::Type::shape);
  nb::class_<Tensor>(module, "Tensor")
      .def_static("from_bytes",
                  [](Text dtype, Tensor::Sizes shape, const Bytes& bytes) {
                    return Tensor::from_bytes(dtype, std::move(shape),
                                              {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
                  })
      .def_static("from_strings", &Tensor::from_strings)
      .def("dtype", &Tensor::dtype)
      .def("shape", &Tensor::shape)
      .def("data", bytes_of)
      .def("strings", &Tensor::strings);
}

}  // namespace

void bind_handles(nb::module_& module) {
  bind_tensor(module);
  nb::class_<Handle>(module, "Handle")
      .def("is_alive", &Handle::is_alive)
      .def("hash", &Handle::hash)
      .def("equals", [](const Handle& a, const Handle& b) { return a == b; });
  nb::class_<Value, Handle> value(module, "Value");
  nb::class_<Node, Handle> node(module, "Node");
  nb::class_<Graph, Handle> graph(module, "Graph");
  nb::class_<graph::Occurrence>(module, "Occurrence")
      .def_ro("nodes", &graph::Occurrence::nodes, nb::rv_policy::copy)
      .def_ro("values", &graph::Occurrence::values, nb::rv_policy::copy);
  nb::class_<graph::AttributeReference>(module, "AttributeReference")
      .def(nb::init<std::string>())
      .def_ro("name", &graph::AttributeReference::name);

  value.def("name", &Value::name)
      .def("set_name", &Value::set_name)
      .def("type", &Value::type)
      .def("set_type", &Value::set_type)
      .def("constant", &Value::constant)
      .def("set_constant", &Value::set_constant)
      .def("producer", &Value::producer)
      .def("users", &Value::users)
      .def("graph", &Value::graph)
      .def("is_input", &Value::is_input)
      .def("is_output", &Value::is_output)
      .def("replace_uses_with", &Value::replace_uses_with);

  node.def("op", &Node::op)
      .def("set_op", [](const Node& self, Text op) { self.set_op(op); })
      .def("name", &Node::name)
      .def("set_name", &Node::set_name)
      .def("inputs", &Node::inputs)
      .def("set_inputs", &Node::set_inputs)
      .def("outputs", &Node::outputs)
      .def("attribute_names", &Node::attribute_names)
      .def("attribute", [](const Node& self, Text name) { return self.attribute(name); })
      .def("set_attribute",
           [](const Node& self, Text name, const graph::Attribute& to) { self.set_attribute(name, to); })
      .def("remove_attribute", [](const Node& self, Text name) { self.remove_attribute(name); })
      .def("subgraphs", &Node::subgraphs)
      .def("function", &Node::function)
      .def("add_subgraph", &Node::add_subgraph)
      .def("graph", &Node::graph)
      .def("remove", &Node::remove);

  graph.def("nodes", &Graph::nodes)
      .def("walk", &Graph::walk)
      .def("inputs", &Graph::inputs)
      .def("outputs", &Graph::outputs)
      .def("initializers", &Graph::initializers)
      .def("owner", &Graph::owner)
      .def("value", [](const Graph& self, Text name) { return self.value(name); })
      .def("node", [](const Graph& self, Text name) { return self.node(name); })
      .def("match", [](const Graph& self, Text pattern) { return self.match(pattern); })
      .def("add_input", nb::overload_cast<Text, const graph::Type&>(&Graph::add_input, nb::const_))
      .def("add_input", nb::overload_cast<const Value&>(&Graph::add_input, nb::const_))
      .def("remove_input", &Graph::remove_input)
      .def("add_initializer", &Graph::add_initializer)
      .def(
          "add_node",
          [](const Graph& self, Text op, const graph::Inputs& inputs, const graph::Attributes& attributes,
             std::optional<std::size_t> count) { return self.add_node(op, inputs, attributes, count); },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("literal_dtype", [](const Graph& self, Text op, const graph::Inputs& inputs,
                               std::size_t index) { return graph::literal_dtype(self, op, inputs, index); })
      .def("set_outputs", &Graph::set_outputs)
      .def("cleanup", &Graph::cleanup);
}

}  // namespace suture::python

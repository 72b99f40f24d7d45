#include "suture/graph/model.hpp"

#include "bindings.hpp"
#include "suture/graph/session.hpp"

namespace suture::python {
namespace {

using graph::Model;
using graph::Session;
using Text = const std::string&;

void bind_options(nb::module_& module) {
  nb::class_<WriteOptions>(module, "WriteOptions")
      .def(nb::init())
      .def_rw("target", &WriteOptions::target)
      .def_rw("skip", &WriteOptions::skip)
      .def_rw("assumptions", &WriteOptions::assumptions)
      .def_rw("explain", &WriteOptions::explain)
      .def_rw("verification", &WriteOptions::verification)
      .def_rw("keep_placeholders", &WriteOptions::keep_placeholders)
      .def_rw("verify", &WriteOptions::verify);
  nb::class_<ExportOptions, WriteOptions>(module, "ExportOptions")
      .def(nb::init())
      .def_rw("inputs", &ExportOptions::inputs)
      .def_rw("output_names", &ExportOptions::output_names)
      .def_rw("opset", &ExportOptions::opset)
      .def_rw("dtype", &ExportOptions::dtype)
      .def_rw("lower", &ExportOptions::lower)
      .def_rw("simplify", &ExportOptions::simplify);
  nb::class_<FixOptions, WriteOptions>(module, "FixOptions")
      .def(nb::init())
      .def_rw("opset", &FixOptions::opset)
      .def_rw("ir_version", &FixOptions::ir_version)
      .def_rw("simplify", &FixOptions::simplify);
  nb::class_<ShapeOptions, WriteOptions>(module, "ShapeOptions")
      .def(nb::init())
      .def_rw("inputs", &ShapeOptions::inputs);
  nb::class_<RewriteOptions, WriteOptions>(module, "RewriteOptions")
      .def(nb::init())
      .def_rw("opset", &RewriteOptions::opset)
      .def_rw("simplify", &RewriteOptions::simplify)
      .def_rw("dry_run", &RewriteOptions::dry_run);
}

void bind_session(nb::module_& module) {
  nb::class_<Session::Port>(module, "Port").def_ro("name", &Session::Port::name).def_ro("type", &Session::Port::type);
  nb::class_<Session>(module, "Session")
      .def(nb::init<Text>())
      .def(nb::init<const Model&>())
      .def("inputs", &Session::inputs)
      .def("outputs", &Session::outputs)
      .def("run", &Session::run);
}

}  // namespace

// Every call keeps the interpreter's lock, which is what lets threads share a model.
void bind_model(nb::module_& module) {
  bind_options(module);
  nb::class_<Model, graph::Graph>(module, "Model")
      .def(nb::init<int>())
      .def_static("load", &Model::load)
      .def_static("from_bytes",
                  [](const nb::bytes& bytes, const ReadOptions& options) {
                    return Model::from_bytes({bytes.c_str(), bytes.size()}, options);
                  })
      .def_static("convert", &Model::convert)
      .def("clone", &Model::clone)
      .def(
          "save",
          [](const Model& self, Text path, std::optional<bool> external, bool check) {
            self.save(path, {external, check});
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def("to_bytes",
           [](const Model& self) {
             const std::string bytes = self.to_bytes();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("to_text", &Model::to_text)
      .def("report", &Model::report)
      .def("opsets", &Model::opsets)
      .def("set_opset", &Model::set_opset)
      .def("metadata", &Model::metadata)
      .def("set_metadata", &Model::set_metadata)
      .def("functions", &Model::functions)
      .def("add_function", [](const Model& self, Text name) { return self.add_function(name); })
      .def("check", &Model::check)
      .def("fix", &Model::fix)
      .def("infer", &Model::infer)
      .def("simplify", &Model::simplify)
      .def("rewrite", &Model::rewrite);
  bind_session(module);
}

}  // namespace suture::python

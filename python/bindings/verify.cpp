// The verifier, for `suture.export`.

#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <map>
#include <memory>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>
#include <utility>

#include "bindings.hpp"
#include "handles/state.hpp"
#include "handles/translation.hpp"
#include "passes/targets/catalog.hpp"
#include "support/temporary_folder.hpp"
#include "suture/graph/model.hpp"
#include "verify/live.hpp"

namespace suture::python {
namespace {

using namespace verification;
using List = std::vector<graph::Tensor>;
using ByName = std::map<std::string, graph::Tensor>;

/// The outputs of one call, and the buffers that it changed.
struct Call {
  List outputs;
  ByName next_state;
};

List to_python(const Tensors& tensors) {
  const auto convert = [](const NamedTensor& each) { return graph::detail::to_public(each.tensor); };
  return tensors | ranges::views::transform(convert) | ranges::to<List>;
}

/// Those beyond `names` get none.
Tensors from_python(const List& tensors, const std::vector<std::string>& names = {}) {
  Tensors named;
  for (const graph::Tensor& tensor : tensors)
    named.push_back({named.size() < names.size() ? names[named.size()] : "", graph::detail::Elements::of(tensor)});
  return named;
}

Tensors from_python(const Call& call) {
  Tensors tensors = from_python(call.outputs);
  for (const auto& [name, tensor] : call.next_state)
    tensors.push_back({name + ".next", graph::detail::Elements::of(tensor)});
  return tensors;
}

/// Calls the methods of `suture._export.verification.LiveModel`.
class PythonModel : public Reference {
 public:
  explicit PythonModel(nb::object model) : model_(std::move(model)) {}

  std::vector<RunResult> run_in_a_row(const std::vector<Tensors>& calls) const override {
    return run_by("run_in_a_row", calls);
  }
  std::vector<RunResult> run_another_way(const std::vector<Tensors>& calls) const override {
    return run_by("run_in_float64", calls);
  }

  DType precision() const override {
    DType narrowest = DType::undefined;
    for (const std::string& name : nb::cast<std::vector<std::string>>(model_.attr("dtypes")()))
      narrowest = narrower(narrowest, parse_dtype(name).value_or(DType::undefined));
    return narrowest;
  }

  std::optional<Tensor> saved_state(const std::string& name) const override {
    const auto saved = nb::cast<std::optional<graph::Tensor>>(model_.attr("saved_state")(name));
    return saved ? std::optional(graph::detail::Elements::of(*saved)) : std::nullopt;
  }

 private:
  std::vector<RunResult> run_by(const char* method, const std::vector<Tensors>& calls) const {
    std::vector<RunResult> results;
    const auto inputs = calls | ranges::views::transform(to_python) | ranges::to_vector;
    for (const Call& call : nb::cast<std::vector<Call>>(model_.attr(method)(inputs)))
      results.push_back({from_python(call)});
    if (results.size() < calls.size()) results.push_back({.failure = "it raises an exception"});
    return results;
  }

  nb::object model_;
};

void bind_verdict(nb::module_& module) {
  using Failed = LiveVerdict::FailedSample;
  nb::class_<Failed>(module, "FailedSample")
      .def_ro("index", &Failed::index)
      .def_prop_ro("text", [](const Failed& self) { return self.failure.text; })
      .def_prop_ro("is_error", [](const Failed& self) { return self.failure.kind == Failure::Kind::error; })
      .def_prop_ro("is_runtime_fault", [](const Failed& self) { return self.failure.is_runtime_fault; });
  nb::class_<LiveVerdict>(module, "LiveVerdict")
      .def_ro("passed", &LiveVerdict::passed)
      .def_ro("failed", &LiveVerdict::failed)
      .def_ro("is_random", &LiveVerdict::is_random)
      .def_ro("proves_values", &LiveVerdict::proves_values)
      .def_ro("gaps", &LiveVerdict::gaps);
}

}  // namespace

// Samples are passed by their index. The example's is 0.
void bind_verify(nb::module_& module) {
  bind_verdict(module);
  module.def("set_own_python", set_own_python);
  nb::class_<Call>(module, "Call").def(nb::init<List, ByName>());
  nb::class_<LiveVerifier>(module, "LiveVerifier")
      .def("__init__",
           [](LiveVerifier* self, nb::object model, const std::vector<std::string>& names, const List& inputs,
              const Call& call, Ints sizes, LiveVerifier::ShapesAt shapes_at, const VerifyOptions& options) {
             new (self)
                 LiveVerifier(std::make_unique<PythonModel>(std::move(model)),
                              {{std::move(sizes)}, from_python(inputs, names), from_python(call)}, std::move(shapes_at),
                              options, start_runtime(*load_target(options.target), options));
           })
      .def("count", [](LiveVerifier& self) { return self.samples().accepted().size(); })
      .def("inputs",
           [](LiveVerifier& self, std::size_t index) { return to_python(self.samples().accepted().at(index).inputs); })
      .def("add",
           [](LiveVerifier& self, const List& inputs) {
             return self.samples().add(from_python(inputs), self.samples().base()) != nullptr;
           })
      .def("add_at", [](LiveVerifier& self, const Ints& sizes) { return self.samples().at(sizes) != nullptr; })
      .def("vary", [](LiveVerifier& self, std::size_t symbol) { self.samples().vary(symbol); })
      .def("explore_sizes", [](LiveVerifier& self) { self.samples().explore_sizes(); })
      .def("without_small_sizes",
           [](LiveVerifier& self, std::size_t index) {
             return self.samples().without_small_sizes(self.samples().accepted().at(index)).index;
           })
      .def("verify", [](LiveVerifier& self, const graph::Model& model, const std::vector<LiveVerifier::Axis>& fixed,
                        bool is_recast) {
        const TemporaryFolder folder;
        const Model& held = graph::detail::State::of(model).model();
        model.save(folder.file("model.onnx"), {.external_data = self.prefers_external_data(held)});
        return self.verify(held, folder.file("model.onnx"), fixed, is_recast);
      });
}

}  // namespace suture::python

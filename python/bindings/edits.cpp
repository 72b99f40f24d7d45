#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>

#include "bindings.hpp"
#include "suture/graph/model.hpp"
#include "suture/progress.hpp"

namespace suture::python {
namespace {

using Text = std::string;
using Texts = std::vector<std::string>;
using namespace edits;

/// Binds an edit, made from its members in order, and an overload of `edit` that takes it.
template <class Kind, class... Members>
void bind_edit(nb::module_& module, const char* name) {
  nb::class_<Kind>(module, name).def(nb::init<Members...>());
  module.def("edit",
             [](const graph::Model& model, const Kind& edit, const WriteOptions& options,
                const std::map<std::string, graph::Model>& joined) { return model.edit({edit}, options, joined); });
}

}  // namespace

void bind_edits(nb::module_& module) {
  nb::class_<Array>(module, "Array").def("__init__", [](Array* self, const graph::Tensor& tensor) {
    new (self) Array{tensor.dtype(), tensor.shape(), {tensor.data().get(), tensor.byte_count()}};
  });
  nb::enum_<Join::Side>(module, "Side").value("before", Join::Side::before).value("after", Join::Side::after);
  module.def("with_progress", with_progress);

  bind_edit<Extract, Texts, Texts>(module, "Extract");
  bind_edit<AddOutput, Text>(module, "AddOutput");
  bind_edit<DropOutput, Text>(module, "DropOutput");
  bind_edit<DropInput, Text>(module, "DropInput");
  bind_edit<Rename, Text, Text>(module, "Rename");
  bind_edit<SetInputs, Texts>(module, "SetInputs");
  bind_edit<DynamicBatch, Text, std::map<Text, int>>(module, "DynamicBatch");
  bind_edit<PinSize, Text, std::int64_t>(module, "PinSize");
  bind_edit<FreezeInput, Text, Data>(module, "FreezeInput");
  bind_edit<RemoveNode, Text>(module, "RemoveNode");
  bind_edit<SetWeight, Text, Data>(module, "SetWeight");
  bind_edit<Join, Text, Join::Side, std::vector<std::pair<Text, Text>>>(module, "Join");
  bind_edit<ConvertFloats, Text, Texts, bool>(module, "ConvertFloats");
  bind_edit<Quantize, Text, std::optional<std::int64_t>, bool, Texts>(module, "Quantize");
  bind_edit<NarrowInt64, bool>(module, "NarrowInt64");
}

}  // namespace suture::python

#include "handles/literals.hpp"

#include "handles/state.hpp"

namespace suture::graph {

std::string literal_dtype(const Graph& graph, std::string_view op, const Inputs& inputs, std::size_t index) {
  const Signature* signature = onnx_signature(op, detail::State::of(graph).model().opset());
  const Parameter* own = signature != nullptr ? signature->input_at(index) : nullptr;
  if (own == nullptr) return {};
  if (own->dtypes.size() == 1) return std::string(format_as(own->dtypes.front()));
  if (own->type_variable.empty()) return {};
  for (std::size_t place = 0; place < inputs.size(); ++place) {
    const Parameter* other = signature->input_at(place);
    const std::optional<Value>& value = inputs[place];
    if (value && other != nullptr && other->type_variable == own->type_variable) return value->type().dtype;
  }
  return {};
}

}  // namespace suture::graph

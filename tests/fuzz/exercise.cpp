#include "exercise.hpp"

#include <stdexcept>

#include "formats/onnx/encode.hpp"
#include "ir/text.hpp"

namespace suture::fuzz {

void exercise(const Shape& shape) {
  for (const Dim size : shape) {
    if (size.upper_bound() < 0) throw std::logic_error("an input has the size " + format_as(size));
  }
}

void exercise(const Tensor& tensor) {
  constexpr std::uint64_t many_bytes = 1 << 16;
  if (tensor.byte_count() > many_bytes || tensor.dtype() == DType::string) return;
  if (std::string_view(tensor.data().get(), tensor.byte_count()) != tensor.bytes()) {
    throw std::logic_error("a tensor's bytes differ when they are mapped");
  }
}

void exercise(const Model& model) {
  to_text(model);
  for (const Value* input : model.graph->inputs()) exercise(input->type.shape.value_or(Shape{}));
  for (const Value* weight : model.graph->initializers()) exercise(*weight->initializer());
  encode(model, "");
}

}  // namespace suture::fuzz

#pragma once

#include <string>
#include <string_view>

#include "ir/model.hpp"

// The one form that every PyTorch reader produces; docs/reference/operators.md describes it.
namespace suture {

/// A saved model in placeholder form imports this domain, at the version of the form.
inline constexpr std::string_view placeholder_form_domain = "suture.placeholders";
inline constexpr int placeholder_form_version = 1;

/// Whether the node is neither a standard ONNX operator nor a call of one of the model's functions.
bool is_placeholder(const Model& model, const Node& node);
bool has_placeholders(const Model& model);
bool has_pytorch_operators(const Model& model);

/// Whether the node matters even if nothing reads its results: it, or a node in it, writes in place or may.
bool has_effect(const Node& node);
/// Whether the node, or a node in it, draws random numbers, so that it may be neither folded nor merged with its twin.
bool is_random(const Node& node);

/// Adds the constants and containers of the placeholder form to a graph, just before `position`.
class PlaceholderWriter {
 public:
  explicit PlaceholderWriter(Node& position) : position_(&position) {}

  /// `name` is `aten::add`. The signature is PyTorch's where `overload` is given and known, and open otherwise.
  Node& node(std::string_view name, std::optional<std::string_view> overload, std::vector<Value*> inputs,
             std::size_t output_count = 1);

  Value& none();
  Value& boolean(bool value);
  Value& integer(std::int64_t value);
  Value& real(double value);
  Value& complex(double real, double imaginary);
  Value& string(std::string value);
  Value& integers(const Ints& values);
  /// A 0-d tensor stands for a Python number, and a 1-D one for a list of them.
  Value& numbers(Tensor tensor);
  /// Null items are None.
  Value& list(std::vector<Value*> items);

 private:
  Value& constant(AttributeValue value);

  Node* position_;
};

}  // namespace suture

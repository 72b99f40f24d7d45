#include "formats/placeholders/saved_attributes.hpp"

#include <string>

namespace suture {
namespace {

/// Looks for `name` in `value`, whose own name is `path`.
std::optional<Tensor> find_in(const Value* value, const std::string& path, std::string_view name) {
  if (value == nullptr || (name != path && !name.starts_with(path + "."))) return std::nullopt;
  const Node* maker = value->producer();
  if (maker != nullptr && maker->is("prim::Constant") && maker->attributes.empty())
    return Tensor::from_ints(DType::boolean, {0}, {});
  if (name == path + ".is_set") return Tensor::from_ints(DType::boolean, {}, {1});
  const Tensor* tensor = maker != nullptr ? maker->attribute<Tensor>("value") : value->initializer();
  if (tensor != nullptr || maker == nullptr)
    return tensor != nullptr && name == path ? std::optional(*tensor) : std::nullopt;

  const bool is_dict = maker->is("prim::DictConstruct");
  for (std::size_t index = 0; index < maker->inputs().size(); ++index) {
    const Value* key = is_dict ? maker->input(2 * index) : nullptr;
    const auto* text =
        key != nullptr && key->producer() != nullptr ? key->producer()->attribute<std::string>("value") : nullptr;
    const std::string part = path + "." + (text != nullptr ? *text : std::to_string(index));
    if (auto found = find_in(maker->input(is_dict ? 2 * index + 1 : index), part, name)) return found;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Tensor> saved_attribute(const Graph& graph, std::string_view name) {
  for (const Node& node : graph) {
    const auto* path = node.attribute<std::string>("state");
    if (path == nullptr || node.signature().domain != "prim") continue;
    if (auto found = find_in(node.outputs().empty() ? node.input(1) : &node.output(), *path, name)) return found;
  }
  return std::nullopt;
}

}  // namespace suture

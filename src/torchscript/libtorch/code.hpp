#pragma once

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/ir/ir.h>

#include "formats/placeholders/pytorch_origin.hpp"
#include "torchscript/libtorch/values.hpp"

// Lists a graph of libtorch's. A part of main.cpp.
namespace suture::libtorch {

namespace jit = torch::jit;

inline std::string source_of(const jit::Node& node) {
  const std::optional<jit::SourceRange> range = node.sourceRange().findSourceRangeThatGenerated();
  const auto place = range ? range->file_line_col() : std::nullopt;
  if (!place) return "";
  const auto& [path, line, column] = *place;
  // A trace keeps a stack of frames where a script keeps the code.
  const jit::StringCordView& text = range->source()->text_str();
  if (text.size() > path.size() && text.substr(0, path.size() + 1).str() == path + "(")
    return source_in_stack(text.str());
  return is_pytorch_source(path) ? "" : source_line(path, std::to_string(line));
}

inline Ints numbers_of(c10::ArrayRef<jit::Value*> values) {
  Ints numbers;
  for (const jit::Value* value : values) numbers.push_back(static_cast<std::int64_t>(value->unique()));
  return numbers;
}

inline Block listing(jit::Block& block);

inline Statement listing(jit::Node& node) {
  Statement statement{
      .kind = node.kind().toQualString(), .inputs = numbers_of(node.inputs()), .outputs = numbers_of(node.outputs())};
  if (node.hasAttribute(c10::attr::name)) statement.name = node.s(c10::attr::name);
  if (node.kind() == c10::prim::Constant) {
    statement.constant = object_of(jit::toIValue(node.output()).value_or(IValue()));
    return statement;
  }
  if (const c10::FunctionSchema* schema = node.maybeSchema(); schema != nullptr && !schema->is_varret())
    statement.overload = schema->overload_name();
  if (const c10::TypePtr first = node.inputs().empty() ? nullptr : node.input(0)->type();
      first && (first->kind() == c10::TypeKind::ClassType || first->kind() == c10::TypeKind::FunctionType))
    statement.receiver = first->annotation_str();
  if (node.kind() == c10::prim::TupleSlice) statement.range = {node.i(c10::attr::beg), node.i(c10::attr::end)};
  if (node.kind() == c10::prim::isinstance) {
    for (const c10::TypePtr& type : node.tys(c10::attr::types)) statement.types.push_back(annotation_of(type));
  }
  if (node.kind() == c10::prim::fork) statement.blocks.push_back(listing(*node.g(c10::attr::Subgraph)->block()));
  for (jit::Block* block : node.blocks()) statement.blocks.push_back(listing(*block));
  if (node.kind() != c10::prim::GetAttr) statement.source = source_of(node);
  return statement;
}

inline Block listing(jit::Block& block) {
  Block listed{.inputs = numbers_of(block.inputs()), .outputs = numbers_of(block.outputs())};
  for (jit::Node* node : block.nodes()) listed.statements.push_back(listing(*node));
  return listed;
}

}  // namespace suture::libtorch

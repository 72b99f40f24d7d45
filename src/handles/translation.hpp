#pragma once

#include "ir/attribute.hpp"
#include "suture/graph/handles.hpp"

// Between the public types and the IR's, which have the same names.
namespace suture::graph {
namespace ir = ::suture;
}

namespace suture::graph::detail {

/// What a public Tensor holds.
struct Elements {
  ir::Tensor tensor;
  /// The bytes, as long as anyone has them, so that all who ask get the same.
  std::weak_ptr<const char> bytes;

  static const ir::Tensor& of(const Tensor& tensor) { return tensor.elements_->tensor; }
  static Tensor share(std::shared_ptr<Elements> elements) { return Tensor(std::move(elements)); }
};

/// Throws an Error unless it is one.
DType dtype_named(std::string_view name);

Tensor to_public(ir::Tensor tensor);
Type to_public(const ir::Type& type);
ir::Type to_ir(const Type& type);
/// Nothing for the kinds that are only carried along.
std::optional<Attribute> to_public(const AttributeValue& value);
AttributeValue to_ir(const Attribute& value);

}  // namespace suture::graph::detail

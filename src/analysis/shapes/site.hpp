#pragma once

#include <fmt/format.h>

#include <stdexcept>

#include "analysis/shapes/facts.hpp"
#include "ir/graph.hpp"

namespace suture::inference {

using Dims = std::vector<Dim>;

/// Thrown when the inputs of a node cannot be right for its operator.
struct InvalidInputs : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) {
  throw InvalidInputs(fmt::format(message, std::forward<Args>(args)...));
}

/// One node as its handler sees it. The dtypes that follow from its signature are in `results` from the start.
class Site {
 public:
  Site(Node& site_node, Facts& known);

  Node& node;
  Facts& facts;
  std::vector<Type> results;

  std::size_t input_count() const { return node.inputs().size(); }
  /// Unknown for an absent input.
  const Type& type(std::size_t input) const;
  bool has_shape(std::size_t input) const { return type(input).is_tensor() && type(input).shape; }
  const Shape& shape(std::size_t input = 0) const { return type(input).shape.value(); }
  std::size_t rank(std::size_t input = 0) const { return shape(input).size(); }
  /// Null where they are not tracked.
  const Dims* contents(std::size_t input = 0) const { return type(input).contents ? &*type(input).contents : nullptr; }
  /// The elements of an integer input whose number is known, even if they are not.
  std::optional<Dims> elements(std::size_t input) const;

  // These find an argument by name, whether the node's opset has it as an input or as an attribute.
  bool has(std::string_view name) const { return argument(name) || node.attribute(name); }
  Value* argument(std::string_view name) const;
  std::optional<Dims> elements(std::string_view name) const;
  std::optional<Ints> integers(std::string_view name) const;
  /// The argument `axes`, or if it is absent the first `count` axes.
  std::optional<Ints> axes_or_first(std::size_t count) const;
  /// An argument of one element, which may be unknown.
  Dim scalar(std::string_view name) const;

  std::int64_t integer(std::string_view attribute, std::int64_t fallback = 0) const {
    return node.attribute_or(attribute, fallback);
  }
  std::string text(std::string_view attribute) const { return node.attribute_or<std::string>(attribute, ""); }

  /// The size of two axes that the operator needs to be equal.
  Dim same(Dim a, Dim b) const;

  /// Does nothing for an output that the node lacks.
  void set_shape(Shape shape, std::size_t output = 0);
  void set_all_shapes(const Shape& shape);
  void set_dtype(DType dtype);
  /// The sizes of the first result, if it is one whose contents are tracked.
  std::optional<Ints> tracked_sizes() const;
  /// Sets the contents of the first result, wrapped to its dtype. Does nothing unless they are tracked.
  void set_contents(Dims contents);

 private:
  std::vector<Type> resolved_inputs_;
};

/// `axis` counted from the front.
std::size_t axis_in(std::int64_t axis, std::size_t rank);
/// Which of `rank` axes are listed.
std::vector<bool> axis_mask(const Ints& axes, std::size_t rank);
Shape fresh_shape(std::size_t rank);
/// A number that the operator takes as a size, and so fails on if it is negative.
Dim as_size(Dim number);
Shape broadcast_shapes(const Shape& a, const Shape& b);
Shape concatenated(Shape front, std::span<const Dim> back);
/// The axes from `begin` up to `end`.
Shape axes_between(const Shape& shape, std::size_t begin, std::size_t end);

}  // namespace suture::inference

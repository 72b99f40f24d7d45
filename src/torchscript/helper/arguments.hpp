#pragma once

#include "torchscript/helper/script.hpp"

namespace suture::libtorch {

/// A parameter of `forward`, or a part of one. The kinds up to `numbers` are each an input of the graph.
struct Argument {
  enum class Kind : std::uint8_t { tensor, optional, sequence, number, numbers, tuple, list, dict, fixed };

  Kind kind = Kind::fixed;
  std::string name;
  Annotation annotation;
  /// As an input of the graph.
  Type type;
  std::vector<Argument> items;
  std::vector<std::string> keys;
  /// The default.
  std::optional<Object> fallback;

  bool is_input() const { return kind <= Kind::numbers; }
};

/// The parameters of the entry, after `self`.
std::vector<Argument> arguments_of(const Script& script);

}  // namespace suture::libtorch

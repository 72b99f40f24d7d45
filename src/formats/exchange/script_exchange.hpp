#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/tensor.hpp"

// How suture and its helper rewrite a TorchScript file between them. The verb `methods` lists the code, and `save` gets
// back a plan for each method that is to change. Values go by numbers, which are unique in a method.
namespace suture::exchange {

struct Literal {
  enum class Kind : std::uint8_t { unknown, none, boolean, integer, real, string };

  Kind kind = Kind::unknown;
  std::int64_t integer = 0;
  double real = 0;
  std::string text;
};

struct Listing;

struct ListedNode {
  std::string op;
  bool has_schema = false;
  std::string overload;
  Ints inputs;
  Ints outputs;
  std::vector<Listing> blocks;
  std::string source;
  /// Of a constant that is a Python value, or a 0-d tensor as a trace makes of one.
  Literal literal;
};

struct Listing {
  Ints inputs;
  std::vector<ListedNode> nodes;
  Ints outputs;
};

enum class Calls : std::uint8_t { kept, inlined };

/// A method of a module; or where calls are kept, anything that one calls.
struct Method {
  /// As `encoder.layers.0.forward`.
  std::string path;
  /// Its qualified name.
  std::string function;
  /// Their names, `self` first.
  std::vector<std::string> parameters;
  Listing body;
  /// Of each value, as Python spells them.
  std::map<std::int64_t, std::string> types;
};

struct Plan;

/// A node that stays, or else new code.
struct Step {
  /// Where the node was in its block.
  std::size_t position = 0;
  /// The body of a TorchScript function of `a0`, `a1` and so on. `ops` in it is `torch.ops`.
  std::string code;
  /// What built it, for messages.
  std::string rule;
  Ints inputs;
  /// Numbers for the results of the code.
  Ints outputs;
  std::vector<Plan> blocks;
};

/// What a block is to hold. The nodes that no step names go.
struct Plan {
  std::vector<Step> steps;
  Ints outputs;
};

/// By qualified name.
using Plans = std::map<std::string, Plan>;

void write_methods(const std::vector<Method>& methods, const std::string& path);
std::vector<Method> read_methods(const std::string& path);
void write_plans(const Plans& plans, const std::string& path);
Plans read_plans(const std::string& path);

}  // namespace suture::exchange

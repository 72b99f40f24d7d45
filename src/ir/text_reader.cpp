#include "ir/text_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <random>

#include "ir/text.hpp"
#include "ir/text_scanner.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

constexpr int max_graph_depth = 100;
/// Strings are not made lazily, as other elements are.
constexpr std::int64_t max_arbitrary_strings = 1 << 10;

/// A number or a list of numbers, before its dtype is known.
struct Numbers {
  std::size_t offset = 0;
  bool is_list = false;
  Reals reals;
  /// Those of them that are integers.
  Ints integers;
  DType written_dtype = DType::undefined;

  bool is_integral() const { return integers.size() == reals.size(); }
};

/// Elements from 0.5 to 1.5, which no rule takes for zeros or ones. Each seed has its own, so that weights stay
/// distinct.
Tensor arbitrary_tensor(DType dtype, const Ints& shape, unsigned seed) {
  const Tensor empty = Tensor::deferred(dtype, shape, {});
  return Tensor::deferred(dtype, shape, [empty, seed] {
    if (!empty.has_numbers()) return std::string(empty.byte_count(), '\0');
    std::mt19937 random(seed);
    Reals elements(empty.element_count());
    for (double& each : elements) each = std::uniform_real_distribution(0.5, 1.5)(random);
    return Tensor::from_reals(empty.dtype(), empty.shape(), elements).bytes();
  });
}

class Reader {
 public:
  Reader(std::string_view text, int opset) : in_(text) { model_.opsets[""] = opset; }

  Model model() && {
    in_.expect("graph");
    body(*model_.graph, 0);
    while (!in_.at_end()) {
      in_.expect("function");
      const Signature& name = open_signature(in_.word("the function's name"));
      model_.functions.push_back({.domain = name.domain, .name = name.op_type});
      body(*model_.functions.back().body, 0);
    }
    for (Function& function : model_.functions) function.opsets = model_.opsets;
    return std::move(model_);
  }

 private:
  struct Definition {
    std::size_t offset = 0;
    std::string name;
    std::string_view label;
    Type type;
  };

  void body(Graph& graph, int depth) {
    if (depth > max_graph_depth) in_.fail_at(in_.offset(), "this graph is nested too deeply");
    const std::size_t outer_labels = labels_.size();
    in_.expect("(");
    in_.items_until(")", [&] {
      const Definition input = definition();
      define(input, graph.add_input(input.name, input.type));
    });
    in_.expect("{");
    while (!take_keyword("return")) take_keyword("weight") ? weight(graph) : node(graph, depth);
    in_.items_until("}", [&] {
      Value& result = at_numbers() ? graph.add_initializer("", tensor(numbers(), {})) : use();
      graph.add_output(result, result.name);
    });
    for (; labels_.size() > outer_labels; labels_.pop_back()) values_.erase(labels_.back());
  }

  /// A value may be called `weight` too.
  bool take_keyword(std::string_view keyword) {
    const auto ends_name = [&] { return std::string_view(":,=(").find(in_.after_word()) != std::string_view::npos; };
    return in_.peek_word() == keyword && !in_.at(std::string(keyword) + "%") && !ends_name() && in_.take(keyword);
  }

  Definition definition() {
    Definition found{.offset = in_.offset()};
    found.label = in_.label(found.name);
    if (in_.take(":")) found.type = in_.type();
    return found;
  }

  void define(const Definition& definition, Value& value) {
    if (!values_.emplace(definition.label, &value).second)
      in_.fail_at(definition.offset, fmt::format("`{}` is defined twice", definition.label));
    labels_.push_back(definition.label);
  }

  Value& use() {
    const std::size_t offset = in_.offset();
    std::string name;
    const std::string_view label = in_.label(name);
    if (!values_.contains(label)) in_.fail_at(offset, fmt::format("`{}` is not defined", label));
    return *values_.at(label);
  }

  /// One with the name of a graph input is that input's default.
  void weight(Graph& graph) {
    const Definition found = definition();
    Tensor elements = arbitrary(found.type, found.offset);
    if (in_.take("=")) {
      const Tensor given = tensor(numbers(), {elements.dtype(), elements.dtype()});
      if (given.element_count() != elements.element_count())
        in_.fail_at(found.offset, fmt::format("{} elements are given for a {}", given.element_count(), found.type));
      elements = given.reshaped(elements.shape());
    }
    const auto input = values_.find(found.label);
    if (input == values_.end() || !input->second->is_graph_input() || &input->second->graph() != &graph)
      return define(found, graph.add_initializer(found.name, elements));
    input->second->set_initializer(elements);
  }

  void node(Graph& graph, int depth) {
    std::vector<Definition> results;
    if (in_.after_word() != '(') in_.items_until("=", [&] { results.push_back(definition()); });
    Node& node = graph.append(signature(!results.empty()), {}, 0);
    arguments(node);
    if (const std::string_view source = in_.comment(); !source.empty())
      node.origin = std::make_shared<const Origin>(Origin{.source = std::string(source)});
    while (in_.after_word() == '(' && !names_operator(in_.peek_word())) {
      const std::string name(in_.word("the name of a subgraph"));
      body(node.add_subgraph(name, std::make_unique<Graph>(&graph)), depth + 1);
    }
    for (const Definition& result : results) {
      Value& value = node.add_output();
      value.name = result.name;
      value.type = result.type;
      define(result, value);
    }
  }

  /// This tells a node without results from a subgraph.
  static bool names_operator(std::string_view word) {
    return word.find("::") != std::string_view::npos || (!word.empty() && std::isupper(word[0] & 0x7F) != 0);
  }

  /// A PyTorch operator without an overload stays open, as in the placeholder form; `.default` is the unnamed one.
  const Signature& signature(bool has_results) {
    if (!has_results && !names_operator(in_.peek_word())) in_.expected("a node, a weight or `return`");
    const Signature& whole = open_signature(in_.peek_word());
    const std::size_t dot = std::min(whole.op_type.find('.'), whole.op_type.size());
    const std::string op_type = whole.op_type.substr(0, dot);
    const std::string overload = whole.op_type.substr(std::min(dot + 1, whole.op_type.size()));
    const Signature& open = open_signature(whole.domain, op_type, overload);
    if (op_type.empty() || open.full_name() != in_.peek_word()) in_.expected("an operator");
    in_.take(open.full_name());
    const int opset = model_.opsets.try_emplace(open.domain, std::max(newest_opset(open.domain), 1)).first->second;
    const Signature* known = overload.empty() ? onnx_signature(op_type, opset, open.domain)
                                              : torch_signature(open.name, overload == "default" ? "" : overload);
    return known != nullptr ? *known : open;
  }

  void arguments(Node& node) {
    std::map<std::size_t, Numbers> constants;
    in_.expect("(");
    in_.items_until(")", [&] {
      if (in_.after_word() == '=') {
        const std::string_view name = in_.word("the name of an attribute");
        in_.expect("=");
        return node.set_attribute(name, attribute(node.signature(), name));
      }
      const std::size_t index = node.inputs().size();
      const bool is_constant = at_numbers() && constants.emplace(index, numbers()).second;
      node.set_input(index, is_constant || (in_.peek_word() == "None" && in_.take("None")) ? nullptr : &use());
    });
    // The dtype of a constant may follow from a later input.
    for (const auto& [index, each] : constants)
      node.set_input(index, &node.graph().add_initializer("", tensor(each, ImpliedDType::of_input(node, index))));
  }

  AttributeValue attribute(const Signature& signature, std::string_view name) {
    const std::size_t offset = in_.offset();
    const Parameter* declared = signature.attribute(name);
    const auto is_declared = [&](Parameter::Kind kind) { return declared != nullptr && declared->kind == kind; };
    if (in_.take("@")) return AttributeReference{std::string(in_.word("the name of an attribute"))};
    if (in_.at("\"")) return in_.string();
    if (in_.take("<")) {
      Tensor large = arbitrary(in_.type(), offset);
      in_.expect(">");
      return large;
    }
    if (in_.at("[\"") || (in_.at("[") && is_declared(Parameter::Kind::string))) {
      std::vector<std::string> strings;
      in_.expect("[");
      in_.items_until("]", [&] { strings.push_back(in_.string()); });
      return strings;
    }
    if (!at_numbers()) return in_.type();
    const Numbers found = numbers();
    const ImpliedDType implied = ImpliedDType::of_attribute(signature, name);
    if (found.written_dtype != DType::undefined || implied.of_reals != DType::undefined) return tensor(found, implied);
    if (found.is_integral() && !is_declared(Parameter::Kind::real))
      return found.is_list ? AttributeValue(found.integers) : found.integers.front();
    const Reals rounded = tensor(found, {DType::float32, DType::float32}).reals();
    return found.is_list ? AttributeValue(rounded) : rounded.front();
  }

  bool at_numbers() {
    return in_.at("[") || parse_number<double>(in_.peek_word()) ||
           (in_.after_word() == '(' && parse_dtype(in_.peek_word()));
  }

  /// `2`, `[1, 2]`, `float16(0.5)`
  Numbers numbers() {
    Numbers found{.offset = in_.offset()};
    if (const std::optional<DType> dtype = parse_dtype(in_.peek_word())) {
      found.written_dtype = *dtype;
      in_.word("a dtype");
      in_.expect("(");
    }
    const auto number = [&] {
      const std::optional<double> real = parse_number<double>(in_.peek_word());
      if (!real) in_.expected("a number");
      found.reals.push_back(*real);
      if (const auto integer = parse_number<std::int64_t>(in_.word("a number"))) found.integers.push_back(*integer);
    };
    found.is_list = in_.take("[");
    found.is_list ? in_.items_until("]", number) : number();
    if (found.written_dtype != DType::undefined) in_.expect(")");
    return found;
  }

  Tensor tensor(const Numbers& found, ImpliedDType implied) const {
    const DType dtype = found.written_dtype != DType::undefined ? found.written_dtype : implied.of(found.is_integral());
    const Ints shape = found.is_list ? Ints{std::ssize(found.reals)} : Ints{};
    if (!Tensor::deferred(dtype, {}, {}).has_numbers() || (!is_floating(dtype) && !found.is_integral()))
      in_.fail_at(found.offset, fmt::format("this cannot be a constant of dtype {}", dtype));
    return is_floating(dtype) ? Tensor::from_reals(dtype, shape, found.reals)
                              : Tensor::from_ints(dtype, shape, found.integers);
  }

  Tensor arbitrary(const Type& type, std::size_t offset) {
    const std::optional<Ints> shape = type.is_ranked() ? constant_sizes(*type.shape) : std::nullopt;
    if (!shape) in_.fail_at(offset, "a constant needs a dtype and fixed sizes");
    Tensor tensor = arbitrary_tensor(type.dtype, *shape, ++seed_);
    if (type.dtype != DType::string) return tensor;
    if (tensor.element_count() > max_arbitrary_strings) in_.fail_at(offset, "this constant has too many strings");
    return Tensor::from_strings(*shape, std::vector(tensor.element_count(), std::to_string(seed_)));
  }

  TextScanner in_;
  Model model_;
  /// The values in scope, and their labels in the order of definition.
  std::map<std::string_view, Value*> values_;
  std::vector<std::string_view> labels_;
  unsigned seed_ = 0;
};

}  // namespace

Model read_text(std::string_view text, int opset) { return Reader(text, opset).model(); }

bool is_bare_name(std::string_view name) {
  return name.find_first_of(TextScanner::word_ends) == std::string_view::npos && !name.starts_with(':') &&
         !name.ends_with(':') && name != "None" && !parse_number<double>(name) && printable(name) == name;
}

ImpliedDType ImpliedDType::of_input(const Node& user, std::size_t index) {
  // Looking no further keeps a Concat of many constants from taking quadratic time.
  constexpr std::size_t most_compared = 16;
  const Parameter* parameter = user.signature().input_at(index);
  if (parameter == nullptr) return {};
  for (std::size_t other = 0; other < most_compared && !parameter->type_variable.empty(); ++other) {
    const Value* value = user.input(other);
    const Parameter* its = user.signature().input_at(other);
    if (value != nullptr && its != nullptr && its->type_variable == parameter->type_variable &&
        !is_shown_in_place(*value) && value->type.dtype != DType::undefined) {
      return {value->type.dtype, value->type.dtype};
    }
  }
  const Value* first = user.input(0);
  const DType floating = first != nullptr && !is_shown_in_place(*first) ? first->type.dtype : DType::undefined;
  if (is_floating(floating) && std::ranges::count(parameter->dtypes, floating) > 0) return {floating, floating};
  return parameter->dtypes.size() == 1 ? ImpliedDType{parameter->dtypes[0], parameter->dtypes[0]} : ImpliedDType{};
}

ImpliedDType ImpliedDType::of_attribute(const Signature& signature, std::string_view name) {
  if (signature.name == "prim::Constant") return {.of_reals = DType::float64};
  const Parameter* declared = signature.attribute(name);
  if (declared != nullptr && declared->kind == Parameter::Kind::tensor) return {};
  return {DType::undefined, DType::undefined};
}

}  // namespace suture

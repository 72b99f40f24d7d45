// Turns a loaded TorchScript module into the placeholder form. Calls are inlined and attributes resolved on the way,
// rather than by freezing, so that weights keep their names and nodes know their module.

#include <fmt/ranges.h>

#include <limits>

#include "formats/placeholders/pytorch_origin.hpp"
#include "torchscript/helper/arguments.hpp"
#include "torchscript/helper/contents.hpp"
#include "torchscript/helper/verbs.hpp"

namespace suture::libtorch {
namespace {

constexpr int max_depth = 500;
constexpr std::size_t max_nodes = 20'000'000;

std::string python_name(const Annotation& type) {
  if (type.kind.ends_with("ListType")) return "list";
  if (type.kind.ends_with("TupleType")) return "tuple";
  return type.kind == "DictType" ? "dict" : type.kind == "NoneType" ? "None" : type.text;
}

/// A default, for a note.
std::string text_of(Torch& torch, const Object& object) {
  if (is_none(object)) return "None";
  if (const auto* text = std::get_if<std::string>(&object)) return *text;
  if (const auto* truth = std::get_if<bool>(&object)) return *truth ? "True" : "False";
  if (const auto* integer = std::get_if<std::int64_t>(&object)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&object)) return fmt::to_string(*real);
  if (is_number(object) || is_tensor(object)) return is_number(object) ? "a complex number" : "a tensor";
  if (!is_sequence(object)) return "a " + torch.class_of(handle_of(object));
  std::vector<std::string> items;
  for (const Object& item : torch.items(handle_of(object))) items.push_back(text_of(torch, item));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

/// The attribute of a `prim::Constant`, if the value is one of that kind.
template <class Held>
const Held* constant_in(const Value& value) {
  const Node* maker = value.producer();
  return maker != nullptr && maker->is("prim::Constant") ? maker->attribute<Held>("value") : nullptr;
}

Values outputs_of(const Node& node) { return {node.outputs().begin(), node.outputs().end()}; }

class Transcriber {
 public:
  Transcriber(Script& script, Variables& variables, Report& report)
      : script_(script),
        variables_(variables),
        report_(report),
        start_(add(model_.graph->exit(), "prim::Constant", {})),
        contents_(script, variables, start_) {}

  Model run() && {
    Torch& torch = script_.torch();
    Graph& graph = *model_.graph;
    graph.name = "main";
    Values inputs{&contents_.constant(start_, script_.module())};
    for (const Argument& argument : arguments_of(script_)) inputs.push_back(&input(argument));
    graph.add_output(*call(torch.class_of(script_.module()) + "." + script_.entry(), inputs, Frame{}, graph).at(0));
    contents_.finish();
    graph.erase(start_);

    if (std::ranges::count(torch.attribute_names(script_.module()), "training") > 0 &&
        std::get<bool>(torch.attribute(script_.module(), "training"))) {
      if (contents_.reads_mode)
        report_.note("The module was saved in training mode. It is exported as it runs after eval().");
      // Only a trace has lost which of its calls depend on the mode.
      if (!script_.examples().empty()) model_.annotations.metadata.emplace_back("suture.training", "1");
    }
    return std::move(model_);
  }

 private:
  /// One call of a function.
  struct Frame {
    std::string module;
    /// The line of the nearest caller in the user's code.
    std::string source;
    int depth = 0;
    std::unordered_map<std::int64_t, Value*> values;
  };

  Value& input(const Argument& argument) {
    using Kind = Argument::Kind;
    Node& end = model_.graph->exit();
    PlaceholderWriter write(end);
    if (argument.kind == Kind::fixed) {
      report_.note(fmt::format("The parameter {} is left at its default, {}.", argument.name,
                               text_of(script_.torch(), *argument.fallback)));
      return contents_.constant(end, *argument.fallback);
    }
    if (!argument.is_input()) {
      Values items;
      for (std::size_t index = 0; index < argument.items.size(); ++index) {
        if (argument.kind == Kind::dict) items.push_back(&write.string(argument.keys[index]));
        items.push_back(&input(argument.items[index]));
      }
      const char* kind = argument.kind == Kind::dict ? "Dict" : argument.kind == Kind::list ? "List" : "Tuple";
      return add(end, fmt::format("prim::{}Construct", kind), std::move(items)).output();
    }
    Value& value = model_.graph->add_input(argument.name, argument.type);
    if (argument.kind == Kind::numbers) {
      const DType dtype = argument.type.dtype;
      const std::int64_t item_type = dtype == DType::int64 ? 0 : dtype == DType::float64 ? 1 : 2;
      return add(end, "prim::tolist", {&value, &write.integer(1), &write.integer(item_type)}).output();
    }
    if (argument.kind == Kind::optional && argument.fallback && !is_none(*argument.fallback))
      return value_or(value, contents_.constant(end, *argument.fallback));
    if (argument.kind != Kind::number) return value;
    if (argument.fallback) value.set_initializer(number_as_tensor(*argument.fallback).cast(argument.type.dtype));
    return write.node("aten::item", "", {&value}).output();
  }

  /// `fallback if value is None else value`
  Value& value_or(Value& value, Value& fallback) const {
    Graph& graph = *model_.graph;
    Value& is_absent = add(graph.exit(), "aten::__is__", {&value, &PlaceholderWriter(graph.exit()).none()}).output();
    Node& choice = graph.append(*onnx_signature("If"), {&is_absent});
    choice.add_subgraph("then_branch", std::make_unique<Graph>(&graph)).add_output(fallback);
    choice.add_subgraph("else_branch", std::make_unique<Graph>(&graph)).add_output(value);
    return choice.output();
  }

  Values call(const std::string& function, const Values& inputs, const Frame& caller, Graph& into) {
    const Block* code = script_.code(function);
    if (code == nullptr)
      return outputs_of(add(into.exit(), "classes::" + function.substr(function.rfind('.') + 1), inputs));
    Frame frame{caller.module, caller.source, caller.depth + 1};
    const Contents::Instance* self = inputs.empty() ? nullptr : contents_.instance_in(inputs.front());
    if (self != nullptr && self->is_module()) frame.module = self->path;
    return block(*code, inputs, frame, into);
  }

  Values block(const Block& block, const Values& inputs, Frame& frame, Graph& into) {
    if (frame.depth > max_depth) fail(Status::file, "its calls are nested over {} deep, or are recursive", max_depth);
    for (std::size_t index = 0; index < block.inputs.size(); ++index)
      frame.values[block.inputs[index]] = inputs.at(index);
    for (const Statement& node : block.statements) {
      if (++node_count_ > max_nodes) fail(Status::file, "it has over {} nodes once its calls are inlined", max_nodes);
      const Values results = transcribe(node, frame, into);
      for (std::size_t index = 0; index < node.outputs.size(); ++index)
        frame.values[node.outputs[index]] = results.at(index);
    }
    return values_of(block.outputs, frame);
  }

  static Values values_of(const Ints& values, const Frame& frame) {
    Values found;
    for (const std::int64_t value : values) found.push_back(frame.values.at(value));
    return found;
  }

  Values transcribe(const Statement& node, Frame& frame, Graph& into) {
    Values inputs = values_of(node.inputs, frame);
    const std::string_view kind = node.kind;
    if (kind == "prim::Constant") {
      const bool is_function = !node.name.empty();
      return {is_function ? nullptr : &contents_.constant(into.exit(), node.constant)};
    }
    if (kind == "prim::GetAttr") return {&read_attribute(*inputs[0], node.name, into)};
    if (kind == "prim::SetAttr") return write_attribute(node, inputs, into);
    if (kind == "prim::CallFunction" || kind == "prim::CallMethod" || kind == "prim::Enter" || kind == "prim::Exit" ||
        kind == "prim::fork")
      return inline_call(node, inputs, frame, into);
    if (kind == "aten::wait" || (kind == "prim::unchecked_cast" && contents_.instance_in(inputs[0]) != nullptr))
      return inputs;
    if (kind == "prim::ModuleContainerIndex") return {&index_container(inputs, into)};
    if (kind == "prim::EnumName") return {&item(*inputs[0], 0, into)};
    if (kind == "prim::EnumValue") return {&item(*inputs[0], 1, into)};
    if (kind == "prim::TupleSlice") {
      Values items;
      for (auto index = node.range.at(0); index < node.range.at(1); ++index)
        items.push_back(&item(*inputs[0], index, into));
      return outputs_of(add(into.exit(), "prim::TupleConstruct", std::move(items)));
    }
    Node& added = kind == "prim::If"     ? branch(node, inputs, frame, into)
                  : kind == "prim::Loop" ? loop(node, inputs, frame, into)
                                         : plain(node, inputs, into);
    added.origin = std::make_shared<const Origin>(Origin{.source = node.source.empty() ? frame.source : node.source});
    if (!kind.starts_with("prim::") || !node.blocks.empty()) added.name = node_name_in_module(frame.module);
    return outputs_of(added);
  }

  static Value& item(Value& tuple, std::int64_t index, Graph& into) {
    return add(into.exit(), "prim::TupleIndex", {&tuple, &PlaceholderWriter(into.exit()).integer(index)}).output();
  }

  static Node& plain(const Statement& node, Values inputs, Graph& into) {
    std::optional<std::string_view> overload;
    if (node.kind != "prim::TupleIndex") overload = node.overload;
    if (overload == "enum") {
      overload = "str";
      for (Value*& operand : inputs) operand = &item(*operand, 0, into);
    }
    Node& added = PlaceholderWriter(into.exit()).node(node.kind, overload, std::move(inputs), node.outputs.size());
    if (node.kind == "prim::isinstance") {
      std::vector<std::string> types;
      std::ranges::transform(node.types, std::back_inserter(types), python_name);
      added.set_attribute("types", std::move(types));
    }
    return added;
  }

  Node& branch(const Statement& node, const Values& inputs, Frame& frame, Graph& into) {
    Node& added = into.append(*onnx_signature("If"), inputs, node.outputs.size());
    for (const int side : {0, 1}) {
      Graph& body = added.add_subgraph(side == 0 ? "then_branch" : "else_branch", std::make_unique<Graph>(&into));
      for (Value* result : block(node.blocks.at(side), {}, frame, body)) body.add_output(*result);
    }
    return added;
  }

  Node& loop(const Statement& node, Values inputs, Frame& frame, Graph& into) {
    const auto* count = constant_in<Tensor>(*inputs.at(0));
    if (count != nullptr && count->ints() == Ints{std::numeric_limits<std::int64_t>::max()}) inputs[0] = nullptr;
    Node& added = into.append(*onnx_signature("Loop"), inputs, node.outputs.size());
    Graph& body = added.add_subgraph("body", std::make_unique<Graph>(&into));
    Values parameters{&body.add_input("iteration", Type::tensor(DType::int64, Shape{}))};
    body.add_input("condition", Type::tensor(DType::boolean, Shape{}));
    while (parameters.size() <= node.outputs.size()) parameters.push_back(&body.add_input("carried", {}));
    for (Value* result : block(node.blocks.at(0), parameters, frame, body)) body.add_output(*result);
    return added;
  }

  Values inline_call(const Statement& node, Values inputs, const Frame& frame, Graph& into) {
    Frame site{frame.module, node.source.empty() ? frame.source : node.source, frame.depth + 1};
    if (node.kind == "prim::fork") return block(node.blocks.at(0), inputs, site, into);
    if (node.kind == "prim::CallFunction") {
      inputs.erase(inputs.begin());
      return call(node.receiver, inputs, site, into);
    }
    const Contents::Instance* self = contents_.instance_in(inputs[0]);
    const std::string type = self != nullptr ? self->class_name : node.receiver;
    if (type.empty())
      fail(Status::model, "it calls a module that is chosen at run time{}. Choose it with `if` instead.",
           site.source.empty() ? "" : ", at " + site.source);
    if (node.kind == "prim::CallMethod") return call(type + "." + node.name, inputs, site, into);

    Value& none = PlaceholderWriter(into.exit()).none();
    // Neither of these context managers changes a result.
    if (type.ends_with(".no_grad") || type.ends_with(".record_function")) return {&none};
    if (node.kind == "prim::Enter" && type.ends_with(".autocast")) require_no_casts(*inputs[0], into);
    if (node.kind == "prim::Exit") inputs.resize(4, &none);
    return call(type + (node.kind == "prim::Enter" ? ".__enter__" : ".__exit__"), inputs, site, into);
  }

  /// libtorch adds the casts of a scripted autocast region only as it runs the code.
  static void require_no_casts(Value& region, Graph& into) {
    Node& end = into.exit();
    PlaceholderWriter write(end);
    Value& is_off = write.node("aten::__not__", "", {&get_attribute(end, region, "_enabled")}).output();
    Value& is_elsewhere =
        write.node("aten::ne", "str", {&get_attribute(end, region, "device"), &write.string("cpu")}).output();
    Value& is_idle = write.node("aten::__or__", "bool", {&is_off, &is_elsewhere}).output();
    Value& message =
        write.string("a scripted autocast region does not hold its casts. Trace or export the model instead");
    write.node("aten::_assert_scalar", "", {&is_idle, &message}, 0);
  }

  Value& read_attribute(Value& object, const std::string& name, Graph& into) {
    Contents::Instance* owner = contents_.instance_in(&object);
    const bool is_saved = owner != nullptr && !contents_.is_assigned(*owner, name);
    return is_saved ? contents_.saved(*owner, name) : get_attribute(into.exit(), object, name);
  }

  Values write_attribute(const Statement& node, const Values& inputs, Graph& into) {
    const std::string& name = node.name;
    const Node* maker = inputs[0]->producer();
    if (Contents::Instance* owner = contents_.instance_in(inputs[0])) {
      variables_.assigned.emplace(owner->address, name);
    } else if (maker == nullptr || !maker->is("prim::CreateObject")) {
      variables_.assigned_in_class.emplace(node.receiver, name);
    }
    set_attribute(into.exit(), *inputs[0], name, *inputs[1]);
    return {};
  }

  /// `self.layers[key]` on a ModuleList or a ModuleDict that is typed by an interface.
  Value& index_container(const Values& inputs, Graph& into) {
    const auto* name = constant_in<std::string>(*inputs[1]);
    const auto* position = constant_in<Tensor>(*inputs[1]);
    const Contents::Instance* owner = contents_.instance_in(inputs[0]);
    if (owner == nullptr || (name == nullptr && position == nullptr)) {
      fail(Status::model,
           "it indexes a ModuleList or a ModuleDict by a value known only at run time. Loop over the "
           "container and compare the key instead.");
    }
    if (name != nullptr) return read_attribute(*inputs[0], *name, into);
    std::int64_t index = position->ints().at(0);
    if (index < 0) {
      Torch& torch = script_.torch();
      index += std::ranges::count_if(torch.attribute_names(owner->object), [&](const std::string& attribute) {
        return is(Handle::Kind::module, torch.attribute(owner->object, attribute));
      });
    }
    return read_attribute(*inputs[0], std::to_string(index), into);
  }

  Script& script_;
  Variables& variables_;
  Report& report_;
  Model model_;
  Node& start_;
  Contents contents_;
  std::size_t node_count_ = 0;
};

}  // namespace

Model transcribe(Kernels& kernels, const std::string& path, Report& report) {
  Script script(kernels, path, Torch::Purpose::reading);
  for (Variables variables;;) {
    const std::size_t known = variables.size();
    Report notes;
    Model model = Transcriber(script, variables, notes).run();
    if (variables.size() > known) continue;
    report = std::move(notes);
    return model;
  }
}

}  // namespace suture::libtorch

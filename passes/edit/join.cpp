// Joins two models, so that outputs of the first feed inputs of the second.

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "analysis/shapes/facts.hpp"
#include "ir/clone.hpp"
#include "ir/inline_functions.hpp"
#include "passes/edit/lookup.hpp"
#include "passes/edit/steps.hpp"
#include "pipeline/files.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

/// For each input of the second graph that is fed, the position of the output of the first that feeds it.
using Links = std::map<std::size_t, std::size_t>;

Links find_links(const Graph& first, const Graph& second, const edits::Join& edit) {
  Links links;
  for (const auto& [output, input] : edit.connections) {
    if (!links.emplace(find_input(second, input), find_output(first, output)).second)
      fail(Status::usage, "the input `{}` is connected twice", input);
  }
  if (!links.empty()) return links;
  const std::vector<std::string> outputs = output_names(first);
  const std::vector<Value*> inputs = fed_inputs(second);
  for (const Value* input : inputs) {
    if (std::ranges::count(outputs, input->name) > 0)
      links.emplace(find_input(second, input->name), find_output(first, input->name));
  }
  if (!links.empty()) return links;
  if (inputs.size() != outputs.size()) {
    fail(Status::usage,
         "the first model gives `{}`, and the second takes `{}`. Say which feeds which with --connect OUTPUT INPUT.",
         fmt::join(outputs, "`, `"), fmt::join(input_names(second), "`, `"));
  }
  for (const Value* input : inputs) links.emplace(find_input(second, input->name), links.size());
  return links;
}

void substitute_sizes(Graph& graph, const std::function<Dim(Dim)>& replacement) {
  for_each_type(graph, [&](Type& type) {
    if (!type.shape) return;
    for (Dim& size : *type.shape) size = size.substitute(replacement);
  });
}

/// One axis of a link: the size that the first model produces, and the one that the second declares.
struct LinkedAxis {
  std::size_t input;
  std::size_t output;
  std::size_t axis;
  Dim size;
  Dim declared;
};

[[noreturn]] void reject_link(const Graph& first, const Graph& second, std::size_t input, std::size_t output) {
  fail(Status::model, "the output `{}` is {}, but the input `{}` that it is to feed is {}. Edit one of them first.",
       first.output_slot(output).name, first.outputs()[output]->type, second.inputs()[input]->name,
       second.inputs()[input]->type);
}

std::vector<LinkedAxis> linked_axes(const Graph& first, const Graph& second, const Links& links) {
  std::vector<LinkedAxis> axes;
  for (const auto& [input, output] : links) {
    const Type& declared = second.inputs()[input]->type;
    const Type& type = first.outputs()[output]->type;
    if (contradicts(type, declared)) reject_link(first, second, input, output);
    for (std::size_t axis = 0; type.shape && declared.shape && axis < type.shape->size(); ++axis)
      axes.push_back({input, output, axis, (*type.shape)[axis], (*declared.shape)[axis]});
  }
  return axes;
}

/// The second model rejects other sizes than the one that it declares. Where the inputs of the first model cannot
/// ensure that size, a Reshape that changes nothing rejects the others.
void guard_size(const Editor& first, const LinkedAxis& link) {
  Graph& graph = first.graph();
  Value& value = *graph.outputs()[link.output];
  if (!value.type.shape || (*value.type.shape)[link.axis] == link.declared || link.declared == 0) return;
  Ints target(value.type.shape->size(), 0);
  target[link.axis] = *link.declared.constant();
  Value& sizes = graph.add_initializer("", Tensor::from_ints(DType::int64, {std::ssize(target)}, target));
  Node& guard = graph.append(*onnx_signature("Reshape"), {&value, &sizes});
  infer_node(guard);
  graph.set_output(link.output, guard.output());
}

/// The second model takes its sizes from the first. Where it needs a fixed size, or two equal ones, so does the first.
void match_sizes(const Editor& first_editor, Graph& second, const Links& links) {
  Graph& first = first_editor.graph();
  const std::vector<LinkedAxis> axes = linked_axes(first, second, links);
  std::unordered_map<Dim, Dim> given;
  for (const LinkedAxis& link : axes) given.emplace(link.declared, link.size);
  const auto wanted_by = [&](const LinkedAxis& link) {
    // A file holds `2*batch` as one name.
    const Dim declared = Dim::parse(format_as(link.declared)).value_or(link.declared);
    const bool is_given = std::ranges::all_of(declared.symbols(), [&](Dim symbol) { return given.contains(symbol); });
    return is_given ? declared.substitute([&](Dim symbol) { return given.at(symbol); }) : given.at(link.declared);
  };
  inference::Facts facts;
  for (const LinkedAxis& link : axes) facts.equate(wanted_by(link), link.size);
  for (const LinkedAxis& link : axes) {
    const Dim wanted = facts.resolved(wanted_by(link));
    if (equal(facts.resolved(link.size), wanted) == false) reject_link(first, second, link.input, link.output);
    if (link.size == wanted) continue;
    const Value& input = *second.inputs()[link.input];
    first_editor.report.note(fmt::format("The size {} must be {}, as the second model takes {}: {}.", link.size, wanted,
                                         input.name, input.type));
  }
  std::unordered_set<Dim> taken;
  for (const Value* input : first.inputs()) {
    for (const Dim size : input->type.shape.value_or(Shape())) taken.insert(size);
  }
  // Equal names would claim that sizes of the two models are equal.
  substitute_sizes(second, [&](Dim symbol) {
    if (given.contains(symbol)) return given.at(symbol);
    while (taken.contains(symbol)) symbol = Dim::symbol(format_as(symbol) + "_2");
    return symbol;
  });
  for (Graph* graph : {&first, &second}) substitute_sizes(*graph, [&](Dim symbol) { return facts.resolved(symbol); });
  first_editor.infer();
  for (const LinkedAxis& link : axes) {
    if (link.declared.is_constant()) guard_size(first_editor, link);
  }
}

void match_opsets(const Editor& own, const Editor& other) {
  // A function may have a namesake with another body.
  inline_functions(other.model, [&](const Function& function) {
    return std::ranges::any_of(own.model.functions, [&](const Function& each) {
      return each.name == function.name && each.domain == function.domain;
    });
  });
  const int opset = std::max(own.opset(), other.opset());
  if (opset != own.opset())
    own.report.note(fmt::format("The opset was raised from {} to {}, that of the other model.", own.opset(), opset));
  for (const auto& [domain, version] : other.model.opsets) {
    const int own_version = own.model.opsets.emplace(domain, version).first->second;
    if (own_version == version || domain.empty()) continue;
    const int known = std::max(own_version, version);
    for (const Model* model : {&own.model, &other.model}) {
      walk(*model->graph, [&](const Node& node) {
        const Signature& signature = node.signature();
        if (signature.domain != domain || model->opsets.at(domain) == known || model->function_called_by(node)) return;
        if (onnx_signature(signature.op_type, known, domain) == &signature) return;
        fail(Status::model, "the models import different versions of {}, and {} cannot be converted", domain,
             signature.name);
      });
    }
    own.model.opsets[domain] = known;
  }
  own.model.opsets[""] = opset;
}

/// What is left of the two interfaces must have distinct names. Those of the edited model stay.
void rename_clashing_ports(const Graph& own, Graph& other, const std::set<std::string>& leaving_own,
                           const std::set<std::string>& leaving_other, Report& report) {
  std::set<std::string> taken;
  for (const auto& names : {input_names(own), output_names(own)}) {
    std::ranges::copy_if(names, std::inserter(taken, taken.end()),
                         [&](const auto& name) { return !leaving_own.contains(name); });
  }
  const auto part = [&](std::string& name) {
    if (leaving_other.contains(name) || !taken.contains(name)) return;
    std::string free = name;
    while (taken.contains(free) || value_named(other, free) != nullptr) free += "_2";
    report.note(fmt::format("Both models have an input or output {}; that of the other is now {}.", name, free));
    name = free;
  };
  for (Value* input : other.inputs()) part(input->name);
  for (std::size_t index = 0; index < other.outputs().size(); ++index) part(other.output_slot(index).name);
}

/// Copies `part` to the end of `whole`. The inputs that are not in `map` become inputs of `whole`.
std::vector<Value*> append(Graph& whole, const Graph& part, ValueMap& map) {
  for (const Value* input : part.inputs()) {
    if (map.contains(input)) continue;
    Value& copy = *(map[input] = &whole.add_input(input->name, input->type));
    copy.annotations = input->annotations;
    if (input->initializer() != nullptr) copy.set_initializer(*input->initializer());
  }
  return clone_body_before(whole.exit(), part, map);
}

std::unique_ptr<Graph> chain(const Graph& first, const Graph& second, const Links& links) {
  auto whole = std::make_unique<Graph>();
  const auto add_output = [&](Value& value, const OutputSlot& slot) {
    whole->add_output(value);
    whole->output_slot(whole->outputs().size() - 1) = slot;
  };
  ValueMap map;
  std::vector<Value*> middle = append(*whole, first, map);
  for (const auto& [input, output] : links) {
    const Value& fed = *second.inputs()[input];
    map[&fed] = middle[output];
    if (!middle[output]->type.is_ranked()) middle[output]->type = fed.type;
  }
  const std::vector<Value*> results = append(*whole, second, map);
  for (std::size_t index = 0; index < results.size(); ++index) add_output(*results[index], second.output_slot(index));
  for (const auto& [input, output] : links) middle[output] = nullptr;
  for (std::size_t index = 0; index < middle.size(); ++index) {
    if (middle[index] != nullptr) add_output(*middle[index], first.output_slot(index));
  }
  return whole;
}

/// Sparse initializers are carried along unread, under names that could clash.
void require_no_sparse_weights(const Graph& graph, const std::string& path) {
  walk(graph, [&](const Node& node) {
    for (const Value* input : node.inputs()) {
      if (input != nullptr && !input->producer() && !input->initializer() && !input->is_graph_input())
        fail(Status::model, "{} has the sparse weight `{}`. Edit that model, and join the other to it.", path,
             input->name);
    }
  });
}

}  // namespace

void apply(const Editor& editor, const edits::Join& edit) {
  Model& model = editor.model;
  if (!editor.options.joined) require_onnx(edit.path);
  Model other = editor.options.joined ? editor.options.joined(edit.path) : read_onnx(edit.path, editor.report);
  const Editor other_editor{other, editor.context};
  require_no_sparse_weights(*other.graph, edit.path);
  match_opsets(editor, other_editor);
  other_editor.infer();

  const bool is_own_first = edit.side == edits::Join::Side::after;
  Graph& first = is_own_first ? *model.graph : *other.graph;
  Graph& second = is_own_first ? *other.graph : *model.graph;
  const Links links = find_links(first, second, edit);
  match_sizes(is_own_first ? editor : other_editor, second, links);
  std::set<std::string> feeding;
  std::set<std::string> fed;
  for (const auto& [input, output] : links) {
    feeding.insert(first.output_slot(output).name);
    fed.insert(second.inputs()[input]->name);
  }
  rename_clashing_ports(*model.graph, *other.graph, is_own_first ? feeding : fed, is_own_first ? fed : feeding,
                        editor.report);

  std::unique_ptr<Graph> whole = chain(first, second, links);
  whole->name = model.graph->name;
  whole->annotations = model.graph->annotations;
  model.graph = std::move(whole);
  std::ranges::move(other.functions, std::back_inserter(model.functions));
  std::ranges::copy(other.sources, std::back_inserter(model.sources));
  model.has_external_data |= other.has_external_data;
  if (model.ir_version != 0)
    model.ir_version = other.ir_version == 0 ? 0 : std::max(model.ir_version, other.ir_version);
  for (const auto& entry : other.annotations.metadata) {
    Properties& metadata = model.annotations.metadata;
    if (std::ranges::count(metadata, entry.first, &Properties::value_type::first) == 0) metadata.push_back(entry);
  }
  editor.infer();
  editor.settle_opset();
}

}  // namespace suture::editing

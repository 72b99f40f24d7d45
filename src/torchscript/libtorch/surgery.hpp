#pragma once

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/csrc/jit/frontend/sugared_value.h>
#include <torch/csrc/jit/serialization/export.h>

#include <exception>

#include "formats/exchange/script_exchange.hpp"
#include "support/fail.hpp"
#include "support/pending_file.hpp"
#include "torchscript/helper/objects.hpp"
#include "torchscript/libtorch/code.hpp"

// Changes a graph of libtorch's as a plan says, and saves the module. A part of main.cpp.
namespace suture::libtorch {

using ValuesByNumber = std::map<std::int64_t, jit::Value*>;

inline void gather_values(jit::Block& block, ValuesByNumber& values) {
  for (jit::Value* input : block.inputs()) values[static_cast<std::int64_t>(input->unique())] = input;
  for (jit::Node* node : block.nodes()) {
    for (jit::Value* output : node->outputs()) values[static_cast<std::int64_t>(output->unique())] = output;
    for (jit::Block* inner : node->blocks()) gather_values(*inner, values);
  }
}

/// `torch.ops`
struct Namespaces : jit::SugaredValue {
  std::string kind() const override { return "ops"; }
  jit::SugaredValuePtr attr(const jit::SourceRange& /*place*/, jit::GraphFunction& /*function*/,
                            const std::string& name) override {
    return std::make_shared<jit::BuiltinModule>(name);
  }
};

struct StepResolver : jit::Resolver {
  jit::SugaredValuePtr resolveValue(const std::string& name, jit::GraphFunction& /*function*/,
                                    const jit::SourceRange& /*place*/) override {
    return name == "ops" ? std::make_shared<Namespaces>() : nullptr;
  }
};

class Patcher {
 public:
  explicit Patcher(jit::Graph& graph) : graph_(&graph) { gather_values(*graph.block(), values_); }

  void apply(const exchange::Plan& plan, jit::Block& block) {
    const std::vector<jit::Node*> old(block.nodes().begin(), block.nodes().end());
    std::vector<bool> stays(old.size());
    for (const exchange::Step& step : plan.steps) {
      if (!step.code.empty()) {
        insert(step, block);
        continue;
      }
      jit::Node& node = *old.at(step.position);
      stays[step.position] = true;
      node.moveBefore(block.return_node());
      connect(node, step.inputs);
      for (std::size_t index = 0; index < step.blocks.size(); ++index)
        apply(step.blocks[index], *node.blocks().at(index));
    }
    connect(*block.return_node(), plan.outputs);
    for (std::size_t position = old.size(); position-- > 0;) {
      if (!stays[position]) old[position]->destroy();
    }
  }

 private:
  void connect(jit::Node& node, const Ints& inputs) {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      jit::Value* value = values_.at(inputs[index]);
      const c10::TypePtr needed = c10::unshapedType(node.input(index)->type());
      if (value == node.input(index)) continue;
      if (!value->type()->isSubtypeOf(*needed)) {
        const auto maker = rules_.find(inputs[index]);
        fail(Status::usage, "{} gives {} where the model needs {}.",
             maker != rules_.end() ? "the rule " + maker->second : "a rule", value->type()->annotation_str(),
             needed->annotation_str());
      }
      node.replaceInput(index, value);
    }
  }

  void insert(const exchange::Step& step, jit::Block& block) {
    std::vector<jit::Value*> inputs;
    std::string parameters;
    for (const std::int64_t number : step.inputs) {
      parameters += c10::str("a", inputs.size(), ": ", values_.at(number)->type()->annotation_str(), ", ");
      inputs.push_back(values_.at(number));
    }
    const jit::WithInsertPoint at_end(&block);
    std::vector<jit::Value*> results =
        jit::insertGraph(*graph_, compiled(c10::str("def step(", parameters, "):\n", step.code), step.rule), inputs);
    if (step.outputs.size() > 1) {
      jit::Node* tuple = results.at(0)->node();
      results = tuple->inputs().vec();
      tuple->destroy();
    }
    for (std::size_t index = 0; index < step.outputs.size(); ++index) {
      values_[step.outputs[index]] = results.at(index);
      rules_[step.outputs[index]] = step.rule;
    }
  }

  jit::Graph& compiled(const std::string& source, const std::string& rule) {
    std::shared_ptr<jit::Graph>& graph = compiled_[source];
    if (graph) return *graph;
    try {
      jit::CompilationUnit unit;
      graph = jit::toGraphFunction(*unit.define({}, source, std::make_shared<StepResolver>(), nullptr).at(0)).graph();
    } catch (const std::exception& error) {
      fail(Status::usage, "PyTorch cannot compile what the rule {} builds: {}.\n{}", rule, cause_of(error), source);
    }
    return *graph;
  }

  jit::Graph* graph_;
  ValuesByNumber values_;
  std::map<std::int64_t, std::string> rules_;
  std::map<std::string, std::shared_ptr<jit::Graph>> compiled_;
};

/// Loading leaves the extra files and the inputs of a trace behind, so they are taken from the original.
inline void save_module(const jit::Module& module, const std::string& path, const std::string& original) {
  PendingFile file(path);
  // libtorch aborts if a write fails, so the failure is hidden from it until it is done.
  std::exception_ptr failure;
  caffe2::serialize::PyTorchStreamWriter writer([&](const void* bytes, std::size_t length) {
    try {
      if (!failure) file.append(std::string_view(static_cast<const char*>(bytes), length));
    } catch (const Error&) {
      failure = std::current_exception();
    }
    return length;
  });
  jit::ScriptModuleSerializer(writer).serialize(module, {}, false, false);
  caffe2::serialize::PyTorchStreamReader reader(original);
  for (const std::string& name : reader.getAllRecords()) {
    const bool is_left_behind = name.starts_with("extra/") || name.starts_with("traced_inputs");
    if (!is_left_behind || writer.getAllWrittenRecords().contains(name)) continue;
    const auto [bytes, length] = reader.getRecord(name);
    writer.writeRecord(name, bytes.get(), length);
  }
  writer.writeEndOfFile();
  if (failure) std::rethrow_exception(failure);
  file.commit();
}

}  // namespace suture::libtorch

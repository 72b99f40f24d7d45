// Runs a graph with placeholders node by node.

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "ir/clone.hpp"
#include "ir/placeholder.hpp"
#include "run/session.hpp"
#include "support/fail.hpp"
#include "torchscript/helper/assignment.hpp"
#include "torchscript/helper/verbs.hpp"

namespace suture::libtorch {
namespace {

using Kind = Handle::Kind;

/// The TorchScript exporter writes a Python number as a 0-d Constant, and does not say which overload takes it.
bool stands_for_number(const Value& value) {
  const Tensor* tensor = value.producer() != nullptr ? value.constant() : nullptr;
  if (tensor == nullptr || !tensor->shape().empty()) return false;
  return tensor->dtype() == DType::int64 || tensor->dtype() == DType::float64 || tensor->dtype() == DType::boolean;
}

/// An error that already names its node.
struct NodeFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Interpreter {
 public:
  Interpreter(Kernels& kernels, const Model& model, bool gives_all, bool in_float64)
      : kernels_(kernels), model_(model), gives_all_(gives_all), in_float64_(in_float64) {}

  /// What a call writes to a weight is seen by the next one.
  Tensors run(const Tensors& inputs) {
    all_.clear();
    const Graph& graph = *model_.graph;
    std::vector<Slot> slots;
    for (const Value* input : graph.inputs())
      slots.push_back({input->name, input->type, input->initializer() != nullptr});
    const Assignment assigned = assign(slots, inputs);
    for (std::size_t index = 0; index < slots.size(); ++index) {
      if (assigned[index].empty() && slots[index].has_default) continue;
      values_[graph.inputs()[index]] = widened(input_value(kernels_, assigned[index], slots[index].type));
    }
    Tensors outputs;
    for (const Object& result : run_body(graph)) flatten(kernels_, result, outputs);
    return gives_all_ ? all_ : outputs;
  }

 private:
  /// A tensor that is already float64 is returned itself, so views and writes in place still work.
  Object widened(const Object& value) {
    if (!in_float64_ || !is(Kind::tensor, value) || !is_floating(dtype_of(kernels_.torch().memory(handle_of(value)))))
      return value;
    return kernels_.call("aten::to", "dtype", {value, torch_scalar_type(DType::float64).value()});
  }

  Object value_of(const Value* value) {
    if (value == nullptr) return {};
    if (!values_.contains(value) && value->initializer() != nullptr)
      values_[value] = widened(kernels_.to_torch(*value->initializer()));
    return values_.at(value);
  }

  Objects values_of(std::span<Value* const> values) {
    Objects stack;
    for (const Value* value : values) stack.push_back(value_of(value));
    return stack;
  }

  Objects run_body(const Graph& graph, const Objects& inputs = {}) {
    for (std::size_t index = 0; index < inputs.size(); ++index) values_[graph.inputs().at(index)] = inputs[index];
    for (const Node& node : graph) {
      // The attributes of the model are set up once, and keep what each call leaves in them.
      if (node.signature().domain == "prim" && node.attribute("state") != nullptr && !initialized_.insert(&node).second)
        continue;
      const Objects results = run_naming_node(node);
      for (const Value* output : node.outputs()) {
        const Object& result = values_[output] =
            output->index() < results.size() ? widened(results[output->index()]) : Object();
        if (gives_all_ && &graph == model_.graph.get() && is_tensor(result) && !output->name.empty()) {
          all_.push_back({output->name, kernels_.from_torch(result)});
        }
      }
    }
    return values_of(graph.outputs());
  }

  Objects run_naming_node(const Node& node) {
    try {
      return run_node(node, values_of(node.inputs()));
    } catch (const NodeFailure&) {
      throw;
    } catch (const std::exception& error) {
      throw NodeFailure(fmt::format("{}: {}", node.signature().full_name(), cause_of(error)));
    }
  }

  Objects run_node(const Node& node, const Objects& inputs) {
    if (node.is("If")) return run_body(*node.subgraph(integer(inputs.at(0)) != 0 ? "then_branch" : "else_branch"));
    if (in_float64_ && node.is("aten::_assert_tensor_metadata")) return {};
    if (node.is("Loop")) return run_loop(*node.subgraph("body"), inputs);
    if (std::optional<Objects> results = run_structural(node, inputs)) return *std::move(results);
    if (!is_torch_domain(node.signature().domain) && !kernels_.has(node)) return run_in_session(node);
    Arguments arguments(inputs.size());
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      if (node.input(index) == nullptr) continue;
      const bool is_number =
          index > 0 && node.signature().family == Signature::Family::open && stands_for_number(*node.input(index));
      arguments[index] = is_number ? number(inputs[index]) : inputs[index];
    }
    return kernels_.call(node, std::move(arguments));
  }

  Object number(const Object& value) { return is_tensor(value) ? kernels_.call("aten::item", "", {value}) : value; }
  std::int64_t integer(const Object& value) { return number_as_tensor(number(value)).ints().front(); }
  Objects items(const Object& value) { return kernels_.torch().items(handle_of(value)); }
  Object container(Kind kind, const Objects& items) { return kernels_.torch().container(kind, items); }

  Object constant(const Node& node) {
    if (const auto* text = node.attribute<std::string>("value")) return *text;
    const auto* numbers = node.attribute<Tensor>("value");
    return numbers != nullptr ? kernels_.as_python(*numbers) : Object();
  }

  /// Constants and containers. An object is a dict of its attributes.
  std::optional<Objects> run_structural(const Node& node, const Objects& inputs) {
    if (node.is("prim::Constant")) return Objects{constant(node)};
    if (node.is("Constant") && node.output().constant() != nullptr)
      return Objects{kernels_.to_torch(*node.output().constant())};
    if (node.is("Identity") || node.is("prim::unchecked_cast")) return inputs;
    if (node.is("prim::Uninitialized")) return Objects{Object()};
    if (node.is("prim::TupleConstruct")) return Objects{container(Kind::tuple, inputs)};
    if (node.is("prim::ListUnpack") || node.is("prim::TupleUnpack")) return items(inputs.at(0));
    if (node.is("SequenceAt") || node.is("prim::TupleIndex")) {
      const Objects all = items(inputs.at(0));
      const std::int64_t index = integer(inputs.at(1));
      return Objects{all.at(index < 0 ? index + std::ssize(all) : index)};
    }
    if (node.is("prim::ListConstruct") || node.is("SequenceConstruct")) return Objects{container(Kind::list, inputs)};
    if (node.is("prim::DictConstruct") || node.is("prim::CreateObject")) return Objects{container(Kind::dict, inputs)};
    const Object name = node.attribute_or<std::string>("name", "");
    if (node.is("prim::GetAttr")) return Objects{kernels_.call("aten::__getitem__", "Dict_str", {inputs.at(0), name})};
    if (!node.is("prim::SetAttr")) return std::nullopt;
    kernels_.call("aten::_set_item", "str", {inputs.at(0), name, inputs.at(1)});
    return Objects{};
  }

  Objects run_loop(const Graph& body, Objects state) {
    const std::int64_t count = is_none(state.at(0)) ? std::numeric_limits<std::int64_t>::max() : integer(state[0]);
    const bool has_condition = state.size() > 1 && !is_none(state[1]);
    state.resize(std::max<std::size_t>(state.size(), 2));
    if (!has_condition) state[1] = true;
    const std::size_t kept = state.size() - 1;
    std::vector<Objects> rows(body.outputs().size() - kept);
    for (std::int64_t iteration = 0; iteration < count && integer(state[1]) != 0; ++iteration) {
      state[0] = iteration;
      const Objects results = run_body(body, state);
      std::copy_n(results.begin(), kept, state.begin() + 1);
      for (std::size_t index = 0; index < rows.size(); ++index)
        rows[index].push_back(kernels_.to_torch(kernels_.from_torch(results[kept + index])));
    }
    state.erase(state.begin(), state.begin() + 2);
    for (const Objects& stacked : rows)
      state.push_back(kernels_.call("aten::stack", "", {container(Kind::list, stacked)}));
    return state;
  }

  Objects run_in_session(const Node& node) {
    Model single;
    Tensors feed;
    ValueMap copies;
    for (const Value* operand : operands(node)) {
      if (copies.contains(operand)) continue;
      feed.push_back({fmt::format("in{}", feed.size()), kernels_.from_torch(value_of(operand))});
      copies[operand] = &single.graph->add_input(feed.back().name, Type::tensor(feed.back().tensor.dtype()));
    }
    if (!sessions_.contains(&node)) {
      single.opsets = model_.opsets;
      for (const Function& function : model_.functions) single.functions.push_back(clone(function));
      for (Value* output : clone_before(single.graph->exit(), node, copies).outputs()) {
        output->type = {};
        if (!output->name.empty()) single.graph->add_output(*output, fmt::format("out{}", output->index()));
      }
      sessions_.emplace(&node, Session(single, Session::Optimize::not_at_all));
    }
    const Session& session = sessions_.at(&node);
    Objects results;
    for (const NamedTensor& result : session.run(feed)) results.push_back(kernels_.to_torch(result.tensor));
    if (const auto kinds = session.output_kinds(); !kinds.empty() && kinds.front() == Type::Kind::sequence)
      return {container(Kind::list, results)};
    Objects stack;
    auto next = results.begin();
    for (const Value* output : node.outputs())
      stack.push_back(output->name.empty() || next == results.end() ? Object() : *next++);
    return stack;
  }

  Kernels& kernels_;
  const Model& model_;
  bool gives_all_;
  bool in_float64_;
  std::unordered_map<const Value*, Object> values_;
  std::set<const Node*> initialized_;
  std::map<const Node*, Session> sessions_;
  Tensors all_;
};

}  // namespace

Runner placeholder_runner(Kernels& kernels, const Model& model, bool gives_all, bool in_float64) {
  return [interpreter = std::make_shared<Interpreter>(kernels, model, gives_all, in_float64)](const Tensors& inputs) {
    return interpreter->run(inputs);
  };
}

}  // namespace suture::libtorch

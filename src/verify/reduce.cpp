// Delta debugging of a graph. Each trial runs some of its nodes as a model of their own, fed with what ONNX Runtime
// computed for the nodes that were left out. Only the last values of a piece are outputs: a runtime does not fuse
// across an output, so showing every value would hide the faults of its fusions.

#include "verify/reduce.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <unordered_set>
#include <utility>

#include "analysis/shapes/infer.hpp"
#include "formats/containers/write_npz.hpp"
#include "formats/onnx/write.hpp"
#include "ir/excerpt.hpp"
#include "ir/ops/traits.hpp"
#include "ir/search.hpp"
#include "ir/text.hpp"
#include "run/onnx_worker.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"
#include "verify/original.hpp"
#include "verify/reproducer.hpp"

namespace suture::verification {
namespace {

/// In the graph's order.
using Nodes = std::vector<const Node*>;

constexpr int most_trials = 200;
constexpr std::size_t most_nodes_shown = 12;

/// A piece that the runtime has failed on.
struct Failing {
  Nodes nodes;
  Model model;
  Tensors inputs;
  /// The runtime's error, or else how the value differs.
  std::string how;
  /// Empty if the runtime gave an error.
  std::string value;
};

/// Errors count as the same if they differ only in numbers and quotations, which name places in the graph.
std::string kind_of(const Failing& failing) {
  std::string kind;
  bool is_quoted = false;
  for (const char letter : failing.how) {
    is_quoted = is_quoted != (letter == '"');
    if (!is_quoted && std::isdigit(static_cast<unsigned char>(letter)) == 0) kind += letter;
  }
  return failing.value.empty() ? kind : "";
}

/// The values of a run are found by their names.
void make_names_unique(Graph& graph) {
  std::set<std::string> taken;
  for (const auto* values : {&graph.inputs(), &graph.initializers()}) {
    for (const Value* value : *values) taken.insert(value->name);
  }
  for (const Node& node : graph) {
    for (Value* value : node.outputs()) {
      if (value->name.empty() && value->uses().empty()) continue;
      const std::string stem = value->name.empty() ? node.signature().op_type : value->name;
      for (std::size_t count = taken.size(); value->name.empty() || !taken.insert(value->name).second; ++count)
        value->name = fmt::format("{}_{}", stem, count);
    }
  }
}

/// Masks hold the lowest float32, which a runtime of less precision turns into its own lowest number or into -inf.
Tensor saturated(const Tensor& tensor) {
  constexpr double largest_float16 = 65504;
  if (!is_floating(tensor.dtype()) || !tensor.has_numbers()) return tensor;
  Reals values = tensor.reals();
  for (double& value : values) value = std::clamp(value, -largest_float16, largest_float16);
  return Tensor::from_reals(tensor.dtype(), tensor.shape(), values);
}

class Reducer {
 public:
  Reducer(const Candidate& candidate, const Tensors& feed, const Comparison& comparison)
      : model_(clone(candidate.model())), runtime_(candidate.target().runtime), comparison_(comparison) {
    make_names_unique(*model_.graph);
    infer_model(model_);
    for (const Tensors& known : {feed, values_of(model_, feed, cpu_seconds_for(model_) * 10)}) {
      for (const auto& [name, tensor] : known) values_.emplace(name, tensor);
    }
    for (const Node& node : *model_.graph) {
      const auto is_data = [&](const Value* value) {
        return (value->is_graph_input() && value->initializer() == nullptr) || data_nodes_.contains(value->producer());
      };
      if (!has_trait(node, trait::reads_shape) && std::ranges::any_of(operands(node), is_data))
        data_nodes_.insert(&node);
    }
  }

  /// Nothing if even the whole graph does not fail.
  const std::optional<Failing>& reduce() {
    Nodes all;
    for (const Node& node : *model_.graph) {
      if (!is_literal(node)) all.push_back(&node);
    }
    if (!fails(all)) return smallest_;
    shorten([](const Nodes& nodes, std::ptrdiff_t count) { return Nodes(nodes.begin(), nodes.begin() + count); });
    fails(cone_of_last());
    shorten([](const Nodes& nodes, std::ptrdiff_t count) { return Nodes(nodes.end() - count, nodes.end()); });
    fails(cone_of_last());
    for (std::ptrdiff_t run = std::ssize(smallest_->nodes) / 2; run > 1; run /= 2) drop_runs_of(run);
    while (drop_runs_of(1)) continue;
    return smallest_;
  }

 private:
  /// Bisects for the least `count` at which `part(nodes, count)` fails.
  void shorten(const std::function<Nodes(const Nodes&, std::ptrdiff_t)>& part) {
    const Nodes nodes = smallest_->nodes;
    for (std::ptrdiff_t passing = 0, failing = std::ssize(nodes); failing - passing > 1;) {
      const std::ptrdiff_t middle = (passing + failing) / 2;
      (fails(part(nodes, middle)) ? failing : passing) = middle;
    }
  }

  Nodes cone_of_last() const {
    Nodes nodes = smallest_->nodes;
    const std::unordered_set<const Node*> present(nodes.begin(), nodes.end());
    const std::span<Value* const> last = nodes.back()->outputs();
    const std::vector<Node*> cone =
        upstream({last.begin(), last.end()}, [&](const Value& value) { return present.contains(value.producer()); });
    const std::unordered_set<const Node*> kept(cone.begin(), cone.end());
    std::erase_if(nodes, [&](const Node* node) { return !kept.contains(node); });
    return nodes;
  }

  /// Tries to do without each run of so many neighbours. Returns whether any could go.
  bool drop_runs_of(std::ptrdiff_t length) {
    const std::size_t before = smallest_->nodes.size();
    for (std::ptrdiff_t start = 0; start < std::ssize(smallest_->nodes);) {
      Nodes rest = smallest_->nodes;
      rest.erase(rest.begin() + start, rest.begin() + std::min(start + length, std::ssize(rest)));
      if (!fails(rest)) start += length;
    }
    return smallest_->nodes.size() < before;
  }

  /// Whether these nodes fail as the whole graph did. If so, they become the smallest piece.
  bool fails(const Nodes& nodes) {
    if (nodes.empty() || trials_ >= most_trials || !tried_.insert(nodes).second) return false;
    std::optional<Failing> piece = cut(nodes);
    if (!piece) return false;
    const std::string path = folder_.file(fmt::format("piece{}.onnx", ++trials_));
    write_onnx(piece->model, path);
    const RunResult got = RuntimeWorker(runtime_, path).run(piece->inputs);
    for (const std::string& written : {path, path + ".data"}) std::filesystem::remove(written);
    judge(got, *piece);
    if (piece->how.empty() || (smallest_ && kind_of(*piece) != kind_of(*smallest_))) return false;
    smallest_ = std::move(piece);
    return true;
  }

  void judge(const RunResult& got, Failing& piece) const {
    const std::span<Value* const> results = piece.model.graph->outputs();
    piece.how = got.failure;
    if (piece.how.empty() && got.tensors.size() != results.size()) piece.how = "it returns too few or too many outputs";
    for (std::size_t index = 0; piece.how.empty() && index < results.size(); ++index) {
      const std::string& name = results[index]->name;
      if (const auto how = comparison_.difference(saturated(got.tensors[index].tensor), saturated(values_.at(name)))) {
        piece.how = *how;
        piece.value = name;
      }
    }
  }

  /// The values that the graph returns, and those that only nodes outside the piece read.
  static std::vector<Value*> results_of(const Nodes& nodes) {
    std::unordered_set<const Value*> read;
    for (const Node* node : nodes) {
      for (const Value* operand : operands(*node)) read.insert(operand);
    }
    std::vector<Value*> results;
    for (const Node* node : nodes) {
      std::ranges::copy_if(node->outputs(), std::back_inserter(results), [&](const Value* value) {
        return value->is_graph_output() || (!value->uses().empty() && !read.contains(value));
      });
    }
    return results;
  }

  /// Nothing if the cut passes through a value that was not recorded, such as a sequence.
  std::optional<Failing> cut(const Nodes& nodes) const {
    const std::vector<Value*> results = results_of(nodes);
    const auto is_recorded = [&](const Value* value) { return values_.contains(value->name); };
    if (results.empty() || !std::ranges::all_of(results, is_recorded)) return std::nullopt;
    Excerpt part = excerpt(nodes, results);
    std::map<const Value*, const Value*> originals;
    for (const auto& [value, copy] : part.copies) originals.emplace(copy, value);

    Failing piece{nodes, {.graph = std::move(part.graph), .opsets = model_.opsets, .ir_version = model_.ir_version}};
    for (const Function& function : model_.functions) piece.model.functions.push_back(clone(function));
    Graph& graph = *piece.model.graph;
    for (std::size_t index = 0; index < graph.inputs().size();) {
      Value& input = *graph.inputs()[index];
      if (!is_recorded(&input)) return std::nullopt;
      const Tensor& tensor = values_.at(input.name);
      const Node* producer = originals.at(&input)->producer();
      // Few runtimes take sizes as inputs, so what follows from sizes and constants becomes a constant.
      if (producer != nullptr && !data_nodes_.contains(producer)) {
        input.replace_uses_with(graph.add_initializer(input.name, tensor));
        graph.remove_input(index);
        continue;
      }
      if (!input.type.is_ranked()) input.type = Type::tensor(tensor.dtype(), tensor.type().shape);
      piece.inputs.push_back({input.name, tensor});
      ++index;
    }
    return piece;
  }

  Model model_;
  std::shared_ptr<Runtime> runtime_;
  Comparison comparison_;
  /// What ONNX Runtime computed.
  std::map<std::string, Tensor> values_;
  /// The nodes that depend on the elements of an input.
  std::unordered_set<const Node*> data_nodes_;
  TemporaryFolder folder_;
  std::set<Nodes> tried_;
  int trials_ = 0;
  std::optional<Failing> smallest_;
};

/// A runner that is broken fails on every piece, and the search would blame an innocent node.
void require_working(const std::shared_ptr<Runtime>& runtime, const Comparison& comparison) {
  const Tensor input = Tensor::from_reals(DType::float32, {1, 2}, {-1, 2});
  Model model{.opsets = {{"", 13}}};
  Value& x = model.graph->add_input("x", input.type());
  Value& y = model.graph->append(*onnx_signature("Relu", model.opset()), {&x}).output();
  y.type = x.type;
  model.graph->add_output(y, "y");
  const TemporaryFolder folder;
  write_onnx(model, folder.file("relu.onnx"));
  const RunResult got = RuntimeWorker(runtime, folder.file("relu.onnx")).run({{"x", input}});
  if (!got.failure.empty())
    fail(Status::file, "{} fails even on a model of one Relu: {}.", runtime->title(), got.failure);
  if (comparison.difference(got.tensors.front().tensor, Tensor::from_reals(DType::float32, {1, 2}, {0, 2})))
    fail(Status::file, "{} gives wrong results even for a model of one Relu.", runtime->title());
}

RuntimeFault describe(const Failing& piece, const std::string& runtime) {
  std::set<std::string> operators;
  std::set<std::string> lines;
  std::string listing;
  for (std::size_t count = 0; const Node* node : piece.nodes) {
    operators.insert(node->signature().name);
    if (node->origin && !node->origin->source.empty()) lines.insert(node->origin->source);
    if (++count <= most_nodes_shown) listing += "\n  " + on_one_line(to_text(*node));
  }
  if (piece.nodes.size() > most_nodes_shown) listing += "\n  ...";
  if (!piece.inputs.empty() && piece.nodes.size() <= most_nodes_shown)
    listing += fmt::format("\nIts inputs are {}.", verification::describe(piece.inputs));
  const std::string outcome =
      piece.value.empty() ? "The error is: " + piece.how : fmt::format("Its result {:?} {}", piece.value, piece.how);
  return {{.value = piece.value,
           .operators = {operators.begin(), operators.end()},
           .lines = {lines.begin(), lines.end()},
           .runtime = runtime},
          fmt::format("The smallest part that fails there has {} node{}:{}\n{}.", piece.nodes.size(),
                      piece.nodes.size() == 1 ? "" : "s", listing, outcome)};
}

std::string save(const Model& model, const Tensors& inputs, const VerifyOptions& options,
                 const std::vector<std::string>& files) try {
  const std::vector<std::string> paths = make_mismatch_folder({"piece.onnx", "inputs.npz"}, options, files);
  if (!inputs.empty()) write_npz(inputs, paths[1]);
  write_onnx(model, paths[0]);
  return "It is saved, with its inputs. " +
         how_to_reproduce(paths[0], paths[0], inputs.empty() ? "" : paths[1], options);
} catch (const Error& error) {
  return fmt::format("The mismatch could not be saved: {}", error.what());
}

}  // namespace

RuntimeFault reduce_runtime_fault(const Candidate& candidate, const Tensors& feed, const Comparison& comparison,
                                  const VerifyOptions& options, const std::vector<std::string>& files) {
  const std::shared_ptr<Runtime>& runtime = candidate.target().runtime;
  require_working(runtime, comparison);
  Reducer reducer(candidate, feed, comparison);
  const std::optional<Failing>& piece = reducer.reduce();
  RuntimeFault fault = piece ? describe(*piece, runtime->title())
                             : RuntimeFault{{.runtime = runtime->title()}, "No part of the model shows it alone."};
  fault.text = fmt::format(
      "The same model is right in ONNX Runtime, so the fault lies with {}.\n{}\n{}", runtime->title(), fault.text,
      options.mismatch_folder.empty()
          ? "A target file can have such nodes replaced: see docs/guide/targets.md. To keep the part, "
            "pass --save-mismatch FOLDER."
          : save(piece ? piece->model : candidate.model(), piece ? piece->inputs : feed, options, files));
  return fault;
}

}  // namespace suture::verification

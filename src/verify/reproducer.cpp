#include "verify/reproducer.hpp"

#include <algorithm>
#include <filesystem>

#include "formats/containers/write_npz.hpp"
#include "formats/onnx/write.hpp"
#include "ir/excerpt.hpp"
#include "support/fail.hpp"
#include "support/temporary_folder.hpp"
#include "verify/original.hpp"

namespace suture::verification {
namespace {

namespace fs = std::filesystem;

struct Reproducer {
  Model original;
  Model converted;
  Tensors inputs;
};

Type type_without_contents(const Tensor& tensor) { return Type::tensor(tensor.dtype(), tensor.type().shape); }

/// Cuts pieces out of the two models, and gathers what these read under the converted model's names.
class Cutter {
 public:
  explicit Cutter(const Counterexample& found) : found_(&found) {}

  /// Nothing if the piece reads something that the runs did not show.
  std::optional<Model> cut(const Run& run, const Piece& piece) {
    Excerpt part = excerpt(piece.nodes, piece.results);
    for (const auto& [value, copy] : part.copies) {
      if (!copy->is_graph_input() || &copy->graph() != part.graph.get()) continue;
      const std::optional<NamedTensor> given = value->is_graph_input() ? fed_to(*value) : computed_as(*value);
      if (!given) return std::nullopt;
      const Type own =
          type_without_contents(run.values.contains(given->name) ? run.values.at(given->name) : given->tensor);
      copy->name = given->name;
      copy->type = value->is_graph_input() && value->type.is_ranked() ? value->type : own;
      inputs_.emplace(given->name, given->tensor);
    }
    Model model = clone(run.model);
    model.graph = std::move(part.graph);
    model.has_external_data = false;
    return model;
  }

  /// Adds to a piece the inputs that only the other reads.
  void complete(Graph& graph) const {
    std::set<std::string> own;
    for (const Value* input : graph.inputs()) own.insert(input->name);
    for (const auto& [name, tensor] : inputs_) {
      if (!own.contains(name)) graph.add_input(name, type_without_contents(tensor));
    }
  }

  Tensors inputs() const {
    Tensors all;
    for (const auto& [name, tensor] : inputs_) all.push_back({name, tensor});
    return all;
  }

 private:
  std::optional<NamedTensor> fed_to(const Value& input) const {
    const Tensors& given = found_->inputs;
    if (const auto named = std::ranges::find(given, input.name, &NamedTensor::name); named != given.end())
      return *named;
    const std::vector<Value*>& all = input.graph().inputs();
    if (all.size() != given.size()) return std::nullopt;
    return given[std::ranges::find(all, &input) - all.begin()];
  }

  std::optional<NamedTensor> computed_as(const Value& value) const {
    const auto tensor = found_->converted.values.find(value.name);
    return tensor != found_->converted.values.end() ? std::optional(NamedTensor{value.name, tensor->second})
                                                    : std::nullopt;
  }

  const Counterexample* found_;
  std::map<std::string, Tensor> inputs_;
};

Tensors run(const Model& model, const Tensors& inputs) {
  const TemporaryFolder folder;
  write_onnx(model, folder.file("piece.onnx"));
  return Original(folder.file("piece.onnx")).run(inputs).tensors;
}

/// A piece may lack a write in place that it depends on, so each must compute what it did in the whole model.
bool reproduces(const Model& piece, const Tensors& inputs, const Run& whole, const std::string& value,
                const Comparison& comparison) {
  const Tensors before = value.empty() ? whole.outputs : std::vector{NamedTensor{value, whole.values.at(value)}};
  const auto agree = [&](const NamedTensor& a, const NamedTensor& b) {
    return !comparison.difference(a.tensor, b.tensor);
  };
  return std::ranges::equal(run(piece, inputs), before, agree);
}

std::optional<Reproducer> cut_out(const Counterexample& found, const Divergence& divergence,
                                  const Comparison& comparison) {
  Cutter cutter(found);
  std::optional<Model> original = cutter.cut(found.original, divergence.original());
  std::optional<Model> converted = cutter.cut(found.converted, divergence.converted());
  if (!original || !converted) return std::nullopt;
  cutter.complete(*original->graph);
  cutter.complete(*converted->graph);
  Reproducer pieces{*std::move(original), *std::move(converted), cutter.inputs()};
  const bool shows_it = reproduces(pieces.original, pieces.inputs, found.original, divergence.value(), comparison) &&
                        reproduces(pieces.converted, pieces.inputs, found.converted, divergence.value(), comparison);
  return shows_it ? std::optional(std::move(pieces)) : std::nullopt;
}

}  // namespace

std::vector<std::string> make_mismatch_folder(std::vector<std::string> names, const VerifyOptions& options,
                                              const std::vector<std::string>& models) {
  const std::string& folder = options.mismatch_folder;
  std::error_code error;
  for (std::string& path : names) {
    path = fs::path(folder) / path;
    const auto is_there = [&](const std::string& given) { return fs::equivalent(path, given, error); };
    if (std::ranges::any_of(models, is_there) || std::ranges::any_of(options.data, is_there))
      fail(Status::usage, "it would replace {}. Name another folder.", path);
  }
  if (fs::create_directories(folder, error); error) fail(Status::file, "cannot make {}: {}", folder, error.message());
  return names;
}

std::string how_to_reproduce(const std::string& original, const std::string& converted, const std::string& data,
                             const VerifyOptions& options) {
  const auto flag = [](std::string_view name, const std::string& value) {
    return value.empty() ? "" : fmt::format(" --{} {}", name, value);
  };
  const auto number = [](std::optional<double> value) { return value ? fmt::to_string(*value) : ""; };
  return fmt::format("To see the mismatch again:\n  suture verify {} {}", original, converted) + flag("data", data) +
         flag("rtol", number(options.rtol)) + flag("atol", number(options.atol)) + flag("target", options.target) +
         flag("runner", options.runner);
}

std::string save_reproducer(const Counterexample& found, const Divergence& divergence, const Comparison& comparison,
                            const VerifyOptions& options, const std::vector<std::string>& models) try {
  const auto paths = make_mismatch_folder({"original.onnx", "converted.onnx", "inputs.npz"}, options, models);
  const std::optional<Reproducer> pieces = cut_out(found, divergence, comparison);
  const Tensors& inputs = pieces ? pieces->inputs : found.inputs;
  if (!inputs.empty()) write_npz(inputs, paths[2]);
  write_onnx(pieces ? pieces->original : found.original.model, paths[0]);
  write_onnx(pieces ? pieces->converted : found.converted.model, paths[1]);
  return (pieces ? "That piece of both models is saved, with its inputs. "
                 : "No smaller piece shows it, so the whole models are saved, with the inputs. ") +
         how_to_reproduce(paths[0], paths[1], inputs.empty() ? "" : paths[2], options);
} catch (const Error& error) {
  return fmt::format("The mismatch could not be saved: {}", error.what());
}

}  // namespace suture::verification

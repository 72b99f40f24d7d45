// Reading and writing a Model, and its metadata.

#include "suture/graph/model.hpp"

#include <algorithm>

#include "diagnostics/faults.hpp"
#include "formats/onnx/write.hpp"
#include "handles/reporting.hpp"
#include "handles/validity.hpp"
#include "ir/clone.hpp"
#include "ir/text.hpp"
#include "pipeline/files.hpp"
#include "support/fail.hpp"
#include "support/pending_file.hpp"
#include "support/temporary_folder.hpp"

namespace suture::graph {
namespace {

using detail::State;
using Source = detail::Types::Source;

Graph empty_graph(int opset) {
  if (opset < 1 || opset > newest_opset())
    fail(Status::usage, "opset {}: choose one from 1 to {}", opset, newest_opset());
  ir::Model model{.opsets = {{"", opset}}, .producer_name = "suture"};
  model.graph->name = "main";
  return State::hold(std::move(model), Source::inference, {});
}

/// `name` is what messages call the file.
Graph read(const std::string& path, std::string_view name, const ReadOptions& options) {
  Report report;
  return detail::reporting(report, [&] {
    require_onnx(path);
    FaultLog log(report);
    ir::Model model = transcribe_onnx(path, log, options);
    log.stop_if_refused(name);
    return State::hold(std::move(model), Source::file, report);
  });
}

/// Runs `write` on the model, unless edits have left it invalid.
template <class Write>
auto written(State& state, bool must_be_valid, const Write& write) {
  Report report;
  return detail::reporting(report, [&] {
    state.sources.require_unchanged();
    state.types().settle();
    if (state.is_edited && must_be_valid) detail::require_valid(state.copy(), report);
    if (state.output_size_names.empty()) return write(state.model());
    const ir::Model named = state.copy();
    for (ir::Value* output : named.graph->outputs()) output->type = state.with_named_sizes(*output, output->type);
    return write(named);
  });
}

}  // namespace

Model::Model(int opset) : Graph(empty_graph(opset)) {}

Model Model::load(const std::string& path, const ReadOptions& options) { return Model(read(path, path, options)); }

Model Model::from_bytes(std::string_view bytes, const ReadOptions& options) {
  // Weights are ranges of a file, which stays readable once it is removed.
  const TemporaryFolder folder;
  const std::string path = folder.file("model.onnx");
  PendingFile file(path);
  file.append(bytes);
  file.commit();
  return Model(read(path, "the model", options));
}

Model Model::clone() const {
  State& state = State::of(*this);
  const Graph main = State::hold(state.copy(), state.types().source(), state.report);
  State& copy = State::of(main);
  copy.sources = state.sources;
  copy.is_edited = state.is_edited;
  copy.output_size_names = state.output_size_names;
  copy.faults_when_read = state.faults_when_read;
  return Model(main);
}

void Model::save(const std::string& path, const SaveOptions& options) const {
  written(State::of(*this), options.check, [&](const ir::Model& model) {
    if (options.external_data.value_or(model.has_external_data) == model.has_external_data)
      return write_onnx(model, path);
    ir::Model copy = ir::clone(model);
    copy.has_external_data = *options.external_data;
    return write_onnx(copy, path);
  });
}

std::string Model::to_bytes() const { return written(State::of(*this), true, serialize_onnx); }

std::string Model::to_text() const {
  State& state = State::of(*this);
  state.types().prepare();
  state.types().settle();
  return ir::to_text(state.model());
}

Report Model::report() const { return State::of(*this).report; }

std::map<std::string, int> Model::opsets() const {
  const Opsets& opsets = State::of(*this).model().opsets;
  return {opsets.begin(), opsets.end()};
}

void Model::set_opset(const std::string& domain, int version) const {
  if (newest_opset(domain) > 0 || domain == "ai.onnx")
    fail(Status::usage, "the opset of a standard domain cannot just be set; `fix` converts the nodes to another");
  if (version < 1) fail(Status::usage, "{} is no version of a domain; they start at 1", version);
  State::to_edit(*this).model().opsets[domain] = version;
}

std::map<std::string, std::string> Model::metadata() const {
  const Properties& properties = State::of(*this).model().annotations.metadata;
  return {properties.begin(), properties.end()};
}

void Model::set_metadata(const std::map<std::string, std::string>& metadata) const {
  State::to_edit(*this).model().annotations.metadata.assign(metadata.begin(), metadata.end());
}

}  // namespace suture::graph

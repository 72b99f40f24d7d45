#include "passes/precision/calibration.hpp"

#include "ir/clone.hpp"
#include "ir/dead_code.hpp"
#include "pipeline/stage.hpp"
#include "run/onnx_worker.hpp"
#include "support/fail.hpp"
#include "verify/samples.hpp"

namespace suture::editing {

Probe::Probe(const Editor& editor) : editor_(editor), copy_(clone(editor.model)) {
  copy_.graph = clone(editor.graph(), nullptr, copies_);
}

void Probe::run(const std::vector<Value*>& values, const std::function<void(const Tensors&)>& take) {
  while (!graph().outputs().empty()) graph().remove_output(graph().outputs().size() - 1);
  for (Value* value : values) graph().add_output(*value, fmt::format("probe.{}", graph().outputs().size()));
  remove_dead_code(graph());

  std::vector<verification::Port> ports;
  for (const Value* input : fed_inputs(graph())) ports.push_back({input->name, input->type});
  const verification::Sampler sampler(ports, 0);
  const std::vector<std::string>& data = editor_.options.verification.data;
  // A bad file should not be found only after hours of work.
  for (const std::string& path : data) sampler.read(path);
  if (values.empty()) return;
  OnnxWorker worker(copy_, {10 * cpu_seconds_for(copy_)});
  for (std::size_t done = 0; const std::string& path : data) {
    report_progress("calibrating", done++, data.size());
    const RunResult result = worker.run(sampler.read(path));
    if (!result.failure.empty()) fail(Status::model, "the model cannot run on {}: {}", path, result.failure);
    take(result.tensors);
  }
  report_progress("calibrating", data.size(), data.size());
}

}  // namespace suture::editing

#include "verify/runtime.hpp"

namespace suture::verification {

std::vector<Trial> run_each(Worker& worker, const std::vector<Trial>& trials) {
  std::vector<Trial> results;
  results.reserve(trials.size());
  for (const Trial& trial : trials) results.push_back(worker.run(trial.tensors));
  return results;
}

std::vector<Trial> run_file(const std::string& path, const std::vector<Trial>& trials, int cpu_seconds,
                            Session::Optimize optimize) {
  OnnxWorker worker(path, optimize, {cpu_seconds});
  return run_each(worker, trials);
}

std::vector<Trial> run_model(const Model& model, const std::vector<Trial>& trials, int cpu_seconds) {
  OnnxWorker worker(model, {cpu_seconds});
  return run_each(worker, trials);
}

bool loads(const std::string& path) { return OnnxWorker(path, Session::Optimize::not_at_all).load_failure().empty(); }

}  // namespace suture::verification

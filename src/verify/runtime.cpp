#include "verify/runtime.hpp"

#include <algorithm>

#include "formats/onnx/write.hpp"
#include "run/isolated.hpp"
#include "support/fail.hpp"
#include "support/temporary_folder.hpp"

namespace suture::verification {
namespace {

Session::Feed feed_for(const Session& session, const std::vector<NamedTensor>& given) {
  const std::vector<Session::Port> ports = session.inputs();
  const auto named = [&](const Session::Port& port) { return std::ranges::find(given, port.name, &NamedTensor::name); };
  const bool by_name = std::ranges::all_of(ports, [&](const auto& port) { return named(port) != given.end(); });
  if (!by_name && ports.size() != given.size())
    fail(Status::model, "it takes {} inputs, not {}", ports.size(), given.size());
  Session::Feed feed;
  for (const Session::Port& port : ports)
    feed.emplace(port.name, by_name ? named(port)->tensor : given[feed.size()].tensor);
  return feed;
}

}  // namespace

std::vector<Trial> run_file(const std::string& path, const std::vector<Trial>& trials, int cpu_seconds,
                            Session::Optimize optimize) {
  std::optional<Session> session;
  return run_isolated(trials, cpu_seconds, [&](const Trial& trial) {
    if (!session) session.emplace(path, optimize);
    const std::vector<Session::Port> ports = session->outputs();
    const bool are_tensors = std::ranges::all_of(ports, [](const auto& port) { return port.type.is_tensor(); });
    std::vector<NamedTensor> results;
    for (Tensor& tensor : session->run(feed_for(*session, trial.tensors))) {
      results.push_back({are_tensors ? ports.at(results.size()).name : "", std::move(tensor)});
    }
    return results;
  });
}

std::vector<Trial> run_model(const Model& model, const std::vector<Trial>& trials, int cpu_seconds) {
  const TemporaryFolder folder;
  write_onnx(model, folder.file("model.onnx"));
  return run_file(folder.file("model.onnx"), trials, cpu_seconds, Session::Optimize::not_at_all);
}

bool loads(const std::string& path) {
  return run_in_child([&] { const Session session(path, Session::Optimize::not_at_all); }) == 0;
}

}  // namespace suture::verification

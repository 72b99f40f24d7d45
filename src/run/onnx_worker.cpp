#include "run/onnx_worker.hpp"

#include <algorithm>
#include <cstdio>
#include <memory>
#include <utility>
#include <vector>

#include "formats/onnx/write.hpp"
#include "ir/bodies.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

constexpr std::string_view hidden_command = "--onnxruntime-worker";

/// Set in the program `suture`, which can then start itself under whatever name it was installed.
bool& is_own_worker() {
  static bool flag = false;
  return flag;
}

std::string worker_program() {
  if (is_own_worker()) return "/proc/self/exe";
  // The first is the Python package's copy.
  for (const char* name : {"_command", "suture"}) {
    if (const auto path = find_own_program(name)) return *path;
  }
  fail(Status::file, "running a model needs the program suture, which is not in or near {}. Install it there.",
       own_folder());
}

std::unique_ptr<TemporaryFolder> saved(const Model& model) {
  auto folder = std::make_unique<TemporaryFolder>();
  write_onnx(model, folder->file("model.onnx"));
  return folder;
}

}  // namespace

OnnxWorker::OnnxWorker(const std::string& path, Session::Optimize optimize, RunLimits limits)
    : HelperWorker({worker_program(), std::string(hidden_command), path,
                    optimize == Session::Optimize::as_users_do ? "optimized" : "plain"},
                   "ONNX Runtime", limits) {}

OnnxWorker::OnnxWorker(const Model& model, RunLimits limits) : OnnxWorker(saved(model), limits) {}

OnnxWorker::OnnxWorker(std::unique_ptr<TemporaryFolder> folder, RunLimits limits)
    : OnnxWorker(folder->file("model.onnx"), Session::Optimize::not_at_all, limits) {
  model_folder_ = std::move(folder);
}

std::optional<Status> serve_if_onnx_worker(std::span<char* const> arguments) try {
  is_own_worker() = true;
  if (arguments.size() != 6 || arguments[1] != hidden_command) return std::nullopt;
  const std::vector<std::string> words(arguments.begin() + 2, arguments.end());
  const auto optimize = words[1] == "optimized" ? Session::Optimize::as_users_do : Session::Optimize::not_at_all;
  std::optional<Session> session;
  serve_runs(std::span(words).last<2>(), [&]() -> Runner {
    if (!session) session.emplace(words[0], optimize);
    return [&](const Tensors& inputs) { return session->run(inputs); };
  });
  return Status::ok;
} catch (const std::exception& error) {
  fmt::print(stderr, "\n{}{}\n", exchange::failure_mark, error.what());
  return Status::file;
}

int cpu_seconds_for(const Model& model) {
  bool may_not_end = false;
  for (const Graph* body : bodies_of(model)) {
    walk(*body, [&](const Node& node) {
      if (!node.is("Loop")) return;
      const Tensor* count = node.input(0) != nullptr ? node.input(0)->constant() : nullptr;
      may_not_end |= node.input(0) == nullptr || (count != nullptr && count->ints() > Ints{1 << 30});
    });
  }
  std::uint64_t bytes = 0;
  for (const Value* weight : model.graph->initializers()) bytes += weight->initializer()->byte_count();
  return may_not_end ? 2 + static_cast<int>(bytes >> 20) : 0;
}

}  // namespace suture

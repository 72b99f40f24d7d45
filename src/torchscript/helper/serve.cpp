#include "torchscript/helper/serve.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <span>
#include <sstream>

#include "formats/read.hpp"
#include "support/fail.hpp"
#include "torchscript/helper/verbs.hpp"

namespace suture::libtorch {
namespace {

bool calls_torchvision(const std::string& script_path) {
  const auto operators = survey(script_path).custom_operators;
  const auto first = operators.lower_bound("torchvision::");
  return first != operators.end() && first->first.starts_with("torchvision::");
}

bool calls_torchvision(const Model& model) {
  return any_node(*model.graph, [](const Node& node) { return node.signature().domain == "torchvision"; });
}

void load_operator_libraries(Torch& torch, bool needs_torchvision) {
  if (needs_torchvision) torch.load_torchvision();
  const char* named = std::getenv("SUTURE_OPERATOR_LIBRARIES");
  std::istringstream paths(named != nullptr ? named : "");
  for (std::string path; std::getline(paths, path, ':');) {
    try {
      if (!path.empty()) torch.load_library(path);
    } catch (const std::exception& error) {
      fail(Status::file, "cannot load {}, which SUTURE_OPERATOR_LIBRARIES names: {}", path, cause_of(error));
    }
  }
}

/// Calls `action`, and cuts a long error of PyTorch's down to its cause.
template <class Action>
auto with_short_errors(const Action& action) try {
  return action();
} catch (const std::exception& error) {
  throw std::runtime_error(cause_of(error));
}

/// `words` are the verb, the model and the arguments of `serve_runs`.
void run(Kernels& kernels, const std::vector<std::string>& words) {
  const std::string& path = words[1];
  const FileKind kind = identify(path);
  const bool is_script = kind == FileKind::torchscript;
  Report ignored;
  const Model model = is_script                ? Model()
                      : kind == FileKind::onnx ? read_onnx(path, ignored)
                                               : read_exported_program(path, ignored);
  load_operator_libraries(kernels.torch(), is_script ? calls_torchvision(path) : calls_torchvision(model));
  const auto load = [&] {
    return is_script ? script_runner(kernels, path)
                     : placeholder_runner(kernels, model, words[0] == "run_all_values", words[0] == "run64");
  };
  serve_runs(std::span(words).last<2>(), [&]() -> Runner {
    return [call = with_short_errors(load)](const Tensors& inputs) {
      return with_short_errors([&] { return call(inputs); });
    };
  });
}

void obey(Torch& torch, const std::vector<std::string>& words) {
  Kernels kernels(torch);
  const auto calls = [&] { return words[3] == "kept" ? exchange::Calls::kept : exchange::Calls::inlined; };
  if (words.size() == 3 && words[0] == "load") {
    Report report;
    Model model = transcribe(kernels, words[1], report);
    exchange::write_transcript(std::move(model), report, words[2]);
  } else if (words.size() == 4 && (words[0] == "run" || words[0] == "run64" || words[0] == "run_all_values")) {
    run(kernels, words);
  } else if (words.size() == 4 && words[0] == "methods") {
    exchange::write_methods(list_methods(kernels, words[1], calls()), words[2]);
  } else if (words.size() == 5 && words[0] == "save") {
    save_patched(kernels, words[1], calls(), exchange::read_plans(words[4]), words[2]);
  } else {
    fail(Status::usage, "this program is a part of suture, and is not for use on its own");
  }
}

}  // namespace

Status serve(Torch& torch, const std::vector<std::string>& words) {
  try {
    obey(torch, words);
    return Status::ok;
  } catch (const Error& error) {
    return refuse(error.status(), error.what());
  } catch (const std::exception& error) {
    return refuse(Status::file, "libtorch failed: " + cause_of(error));
  }
}

Status refuse(Status status, std::string_view cause) {
  fmt::print(stderr, "\n{}{}\n", exchange::failure_mark, cause);
  return status;
}

}  // namespace suture::libtorch

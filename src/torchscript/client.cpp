#include "torchscript/client.hpp"

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "formats/placeholders/unknown_writers.hpp"
#include "formats/placeholders/wrapped_numbers.hpp"
#include "support/fail.hpp"
#include "support/process.hpp"
#include "support/temporary_folder.hpp"
#include "torchscript/written_constants.hpp"

namespace suture {
namespace {

std::vector<std::string>& fallback_helper() {
  static std::vector<std::string> words;
  return words;
}

std::optional<std::string> program_named_by(const char* variable) {
  const char* path = std::getenv(variable);
  if (path == nullptr || *path == '\0') return std::nullopt;
  if (!is_program(path)) fail(Status::file, "there is no program at {}. Correct or unset {}.", path, variable);
  return path;
}

std::vector<std::string> helper_command() {
  if (const auto helper = program_named_by("SUTURE_TORCH_HELPER")) return {*helper};
  // Without -P, a torch.py in the current folder would be imported.
  if (const auto python = program_named_by("SUTURE_PYTHON")) return {*python, "-P", "-m", "suture._torch"};
  if (const auto helper = find_own_program("suture-torch")) return {*helper};
  if (!fallback_helper().empty()) return fallback_helper();
  fail(Status::file,
       "this needs the program suture-torch, which is not in {}. Build it, or give its path in SUTURE_TORCH_HELPER.",
       own_folder());
}

std::string word_for(exchange::Calls calls) { return calls == exchange::Calls::kept ? "kept" : "inlined"; }

/// One call of the helper, and the temporary folder that it needs.
class HelperCall {
 public:
  std::string file(std::string_view name) const { return folder_.file(name); }

  /// Returns the path of the result.
  std::string run(const std::string& verb, const std::string& model, const std::vector<std::string>& more = {}) const {
    std::vector<std::string> words = helper_command();
    words.insert(words.end(), {verb, model, file("result.onnx")});
    words.insert(words.end(), more.begin(), more.end());
    const Process::Exit exit = Process(words, {file("log"), file("log")}).wait();
    if (exit.signal != 0) {
      fail(Status::file, "libtorch crashed on {} ({}). {}", model, ::strsignal(exit.signal),
           exit.signal == SIGKILL ? "It may need more memory." : "The file may be damaged: fetch or save it again.");
    }
    if (exit.code != 0) rethrow_logged_error(file("log"), exit.code, model);
    return file("result.onnx");
  }

 private:
  TemporaryFolder folder_;
};

}  // namespace

void set_fallback_helper(std::vector<std::string> command) { fallback_helper() = std::move(command); }

Model load_torchscript(const std::string& path, Report& report) {
  const HelperCall call;
  Model model = exchange::read_transcript(call.run("load", path), path, report);
  restore_wrapped_numbers(*model.graph);
  mark_unknown_writers(*model.graph);
  model.graph->remove_unused_initializers();
  name_written_constants(*model.graph);
  model.graph->output_slot(0).name.clear();
  return model;
}

std::vector<exchange::Method> list_torchscript_methods(const std::string& path, exchange::Calls calls) {
  return exchange::read_methods(HelperCall().run("methods", path, {word_for(calls)}));
}

void with_patched_torchscript(const std::string& path, exchange::Calls calls, const exchange::Plans& plans,
                              const std::function<void(const std::string&)>& use) {
  const HelperCall call;
  exchange::write_plans(plans, call.file("plans"));
  use(call.run("save", path, {word_for(calls), call.file("plans")}));
}

std::unique_ptr<Worker> libtorch_worker(const std::string& path, RunLimits limits, Wanted wanted) {
  std::vector<std::string> command = helper_command();
  command.insert(command.end(), {wanted == Wanted::outputs      ? "run"
                                 : wanted == Wanted::all_values ? "run_all_values"
                                                                : "run64",
                                 path});
  return std::make_unique<HelperWorker>(std::move(command), path, limits);
}

}  // namespace suture

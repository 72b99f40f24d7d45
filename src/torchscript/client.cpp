#include "torchscript/client.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "formats/placeholders/unknown_writers.hpp"
#include "formats/placeholders/wrapped_numbers.hpp"
#include "run/isolated.hpp"
#include "support/fail.hpp"
#include "support/temporary_folder.hpp"

namespace suture {
namespace {

namespace fs = std::filesystem;

std::vector<std::string>& fallback_helper() {
  static std::vector<std::string> words;
  return words;
}

/// The folder of the program or the shared library that holds this code.
fs::path own_folder() {
  Dl_info symbol{};
  void* entry = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&own_folder), &symbol, &entry, RTLD_DL_LINKMAP);
  const std::string_view library = entry != nullptr ? static_cast<const link_map*>(entry)->l_name : "";
  std::error_code error;
  return fs::canonical(library.empty() ? "/proc/self/exe" : library, error).parent_path();
}

/// Found on loading, since a library's path may be relative to a folder that the program then leaves.
const fs::path home = own_folder();

bool is_program(const fs::path& path) { return ::access(path.c_str(), X_OK) == 0; }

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
  // As installed, with the library in lib or in lib/ARCHITECTURE; and as built.
  for (const char* folder : {".", "../bin", "../../bin", ".."}) {
    if (const fs::path helper = home / folder / "suture-torch"; is_program(helper)) return {helper};
  }
  if (!fallback_helper().empty()) return fallback_helper();
  fail(Status::file,
       "this needs the program suture-torch, which is not in {}. Build it, or give its path in SUTURE_TORCH_HELPER.",
       home.string());
}

std::string word_for(exchange::Calls calls) { return calls == exchange::Calls::kept ? "kept" : "inlined"; }

/// One call of the helper, and the temporary folder that it needs.
class HelperCall {
 public:
  std::string file(std::string_view name) const { return folder_.file(name); }

  /// Gives the path of the result.
  std::string run(const std::string& verb, const std::string& model, const std::vector<std::string>& more = {}) const {
    std::vector<std::string> words = helper_command();
    words.insert(words.end(), {verb, model, file("result.onnx")});
    words.insert(words.end(), more.begin(), more.end());
    const int outcome = execute(words);
    if (WIFSIGNALED(outcome)) {
      fail(Status::file, "libtorch crashed on {} ({}). {}", model, ::strsignal(WTERMSIG(outcome)),
           WTERMSIG(outcome) == SIGKILL ? "It may need more memory."
                                        : "The file may be damaged: fetch or save it again.");
    }
    if (WEXITSTATUS(outcome) != 0) {
      const std::string cause = last_words();
      const auto status = static_cast<Status>(WEXITSTATUS(outcome));
      fail(status == Status::model || status == Status::usage ? status : Status::file, "{}",
           cause.starts_with(model) ? cause : fmt::format("{}: {}", model, cause));
    }
    return file("result.onnx");
  }

 private:
  int execute(std::vector<std::string>& words) const {
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    const std::string log = file("log");
    return run_in_child([&] {
      const int output = ::open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
      ::dup2(output, STDOUT_FILENO);
      ::dup2(output, STDERR_FILENO);
      ::execv(pointers.front(), pointers.data());
      ::_exit(127);
    });
  }

  std::string last_words() const {
    const std::shared_ptr<const File> log = File::open(file("log"));
    const std::uint64_t length = std::min<std::uint64_t>(log->size(), 4000);
    std::string text = log->read(log->size() - length, length);
    text.erase(text.find_last_not_of('\n') + 1);
    const std::size_t mark = text.rfind(exchange::failure_mark);
    if (mark != std::string::npos) return text.substr(mark + exchange::failure_mark.size());
    return fmt::format("suture-torch could not run. {}", text.substr(text.rfind('\n') + 1));
  }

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

std::vector<exchange::Trial> run_in_libtorch(const std::string& path, const std::vector<exchange::Trial>& trials,
                                             int cpu_seconds, Wanted wanted) {
  const HelperCall call;
  exchange::write_trials(trials, call.file("trials.onnx"));
  return exchange::read_trials(call.run(wanted == Wanted::outputs ? "run" : "trace", path,
                                        {call.file("trials.onnx"), std::to_string(cpu_seconds)}));
}

}  // namespace suture

#include "run/runtime.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <utility>

#include "formats/containers/npz.hpp"
#include "formats/containers/write_npz.hpp"
#include "formats/read.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture {

/// The text of python/suture/_runtimes.py.
extern const std::string_view runtimes_script;

namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using std::chrono::milliseconds;

std::string& own_python() {
  static std::string path = "python3";
  return path;
}

std::string variable_or(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

void write_text(const std::string& path, std::string_view text) {
  if (!(std::ofstream(path, std::ios::binary) << text << std::flush)) fail(Status::file, "cannot write {}", path);
}

/// What a runtime said, on one line and without the model's temporary path. A long text loses its middle.
std::string shortened(std::string text, const std::string& model) {
  constexpr std::size_t half = 180;
  for (std::size_t at = 0; (at = text.find(model, at)) != std::string::npos;)
    text.replace(at, model.size(), "the model");
  std::ranges::replace_if(text, [](char letter) { return letter == '\n' || letter == '\r' || letter == '\t'; }, ' ');
  text.erase(std::ranges::unique(text, [](char a, char b) { return a == ' ' && b == ' '; }).begin(), text.end());
  text.erase(text.find_last_not_of(". ") + 1);
  if (text.size() > 2 * half) text.replace(half, text.size() - (2 * half), " ... ");
  return printable(text);
}

/// What the two kinds of runtime share: a folder with the tensors and the log, and a time limit.
class ChildRuntime : public Runtime {
 public:
  explicit ChildRuntime(int seconds) : seconds_(seconds) {}

  RunResult run(const std::string& model, const std::vector<std::string>& outputs, const Tensors& inputs) final {
    // libzip writes no archive without entries.
    constexpr std::string_view empty_archive{"PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 22};
    inputs.empty() ? write_text(file("in.npz"), empty_archive) : write_npz(inputs, file("in.npz"));
    std::error_code ignored;
    fs::remove(file("out.npz"), ignored);
    const std::string failure = call(model, outputs);
    return failure.empty() ? RunResult{read_outputs(outputs)} : RunResult{.failure = shortened(failure, model)};
  }

 protected:
  /// Makes `out.npz` from `in.npz`, or returns why not.
  virtual std::string call(const std::string& model, const std::vector<std::string>& outputs) = 0;

  std::string file(std::string_view name) const { return folder_.file(name); }

  /// Throws an Error if the process takes too long, or prints so much that it would fill the disk.
  void await(const std::function<bool(milliseconds)>& is_done_within) const {
    constexpr std::uintmax_t longest_log = 256 << 20;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds_);
    while (!is_done_within(milliseconds(50))) {
      if (std::chrono::steady_clock::now() > deadline)
        fail(Status::file, "{} gave no answer within {} s. If it needs longer, raise --runner-timeout.", title(),
             seconds_);
      if (std::error_code error; fs::file_size(file("log"), error) > longest_log && !error)
        fail(Status::file, "{} was stopped, as it had printed more than {} MiB.", title(), longest_log >> 20);
    }
  }

  /// How the process ended, and the last line that it printed.
  std::string describe(Process::Exit exit) const {
    if (exit.signal != 0) return fmt::format("it crashes ({})", ::strsignal(exit.signal));
    const std::shared_ptr<const File> log = File::open(file("log"));
    const std::uint64_t length = std::min<std::uint64_t>(log->size(), 1000);
    std::string text = log->read(log->size() - length, length);
    text.erase(text.find_last_not_of("\r\n ") + 1);
    return fmt::format("it exits with status {}{}{}", exit.code, text.empty() ? "" : ": ",
                       text.substr(text.rfind('\n') + 1));
  }

 private:
  Tensors read_outputs(const std::vector<std::string>& names) const {
    const auto refuse = [&](std::string_view what) {
      fail(Status::file,
           "{} {}. It must save the outputs there as numpy.savez does, by name or as out0, out1 and so on.", title(),
           what);
    };
    if (std::error_code ignored; !fs::is_regular_file(file("out.npz"), ignored)) refuse("did not write OUT.npz");
    Tensors outputs;
    try {
      const Zip npz(File::open(file("out.npz")));
      const bool is_by_name = std::ranges::all_of(names, [&](const auto& name) { return has_npz_array(npz, name); }) &&
                              !is_by_position(npz);
      while (!is_by_name || outputs.size() < names.size()) {
        std::optional<Tensor> tensor =
            read_npz_array(npz, is_by_name ? names[outputs.size()] : fmt::format("out{}", outputs.size()));
        if (!tensor) break;
        outputs.push_back({"", *std::move(tensor)});
      }
    } catch (const Error&) {
      refuse("wrote an OUT.npz that cannot be read");
    }
    if (outputs.empty()) refuse("wrote an OUT.npz without the outputs");
    return outputs;
  }

  /// A model's own outputs may be named `out1` and `out0`, in that order. Positions count then.
  static bool is_by_position(const Zip& npz) {
    const std::size_t count = npz.names().size();
    std::size_t index = 0;
    while (npz.contains(fmt::format("out{}.npy", index))) ++index;
    return index == count;
  }

  TemporaryFolder folder_;
  int seconds_;
};

class ProgramRuntime : public ChildRuntime {
 public:
  ProgramRuntime(std::string program, int seconds) : ChildRuntime(seconds), program_(std::move(program)) {}

  std::string title() const override { return "the runner " + program_; }

 private:
  std::string call(const std::string& model, const std::vector<std::string>& /*outputs*/) override {
    Process process({program_, model, file("in.npz"), file("out.npz")}, {file("log"), file("log")});
    process.close_input();
    await([&](milliseconds time) { return process.ends_within(time); });
    const Process::Exit exit = process.wait();
    return exit.code == 0 && exit.signal == 0 ? "" : describe(exit);
  }

  std::string program_;
};

/// The script stays alive between runs, as importing a runtime takes longer than most runs do.
class PythonRuntime : public ChildRuntime {
 public:
  PythonRuntime(std::string python, std::string name, int seconds)
      : ChildRuntime(seconds), python_(std::move(python)), name_(std::move(name)), title_(name_) {
    write_text(file("suture_runtimes.py"), runtimes_script);
  }

  std::string title() const override { return title_; }

  /// Returns the failure.
  std::string ask(const json& request) {
    write_text(file("request.json"), request.dump(-1, ' ', false, json::error_handler_t::replace));
    if (!process_) {
      process_.emplace(std::vector{python_, file("suture_runtimes.py"), name_, file("")},
                       Process::Options{file("log"), file("log")});
    }
    if (process_->wake()) await([&](milliseconds time) { return process_->answers_within(time); });
    if (!process_->take_reply()) {
      const Process::Exit exit = process_->wait();
      process_.reset();
      return describe(exit);
    }
    const json answer = json::parse(std::ifstream(file("answer.json")));
    title_ = answer.at("title");
    return answer.at("failure");
  }

 private:
  std::string call(const std::string& model, const std::vector<std::string>& outputs) override {
    return ask({{"model", model}, {"outputs", outputs}});
  }

  std::string python_;
  std::string name_;
  std::string title_;
  std::optional<Process> process_;
};

Tensor as_declared(Tensor tensor, const Type& type) {
  if (!type.is_ranked()) return tensor;
  const bool is_padded =
      type.shape->size() < 2 && tensor.shape().size() != type.shape->size() &&
      std::ranges::count_if(tensor.shape(), [](std::int64_t size) { return size != 1; }) <= std::ssize(*type.shape);
  if (is_padded) tensor = tensor.reshaped(Ints(type.shape->size(), tensor.element_count()));
  return is_floating(tensor.dtype()) && is_floating(type.dtype) ? tensor.cast(type.dtype)
                                                                : cast_if_exact(tensor, type.dtype);
}

}  // namespace

FoundRuntime start_python_runtime(const std::string& name, int seconds) {
  const std::string wanted = variable_or("SUTURE_RUNTIME_PYTHON", variable_or("SUTURE_PYTHON", own_python()));
  const std::optional<std::string> python = find_program(wanted);
  if (!python)
    return {.absence = fmt::format("there is no {}. Name a Python that has it in SUTURE_RUNTIME_PYTHON", wanted)};
  auto runtime = std::make_shared<PythonRuntime>(*python, name, seconds);
  const std::string failure = runtime->ask(json::object());
  return failure.empty() ? FoundRuntime{runtime} : FoundRuntime{.absence = printable(failure)};
}

void set_own_python(std::string path) { own_python() = std::move(path); }

std::shared_ptr<Runtime> program_runtime(const std::string& program, int seconds) {
  const std::optional<std::string> path = find_program(program);
  if (!path) {
    fail(Status::usage,
         "the runner {:?} is no executable file. Give the path of one, as in ./run.sh, without arguments.", program);
  }
  return std::make_shared<ProgramRuntime>(*path, seconds);
}

RuntimeWorker::RuntimeWorker(std::shared_ptr<Runtime> runtime, const std::string& path)
    : runtime_(std::move(runtime)), path_(fs::absolute(path)) {
  Report ignored;
  const Model model = read_onnx(path_, ignored);
  for (std::size_t index = 0; index < model.graph->outputs().size(); ++index) {
    const OutputSlot& slot = model.graph->output_slot(index);
    output_names_.push_back(slot.name);
    output_types_.push_back(slot.declared);
  }
}

std::vector<RunResult> RuntimeWorker::run_in_a_row(const std::vector<Tensors>& calls) {
  std::vector<RunResult> results;
  for (const Tensors& inputs : calls) {
    RunResult& result = results.emplace_back(runtime_->run(path_, output_names_, inputs));
    if (!result.failure.empty()) break;
    if (result.tensors.size() != output_names_.size()) continue;
    for (std::size_t index = 0; NamedTensor& output : result.tensors) {
      output = {output_names_[index], as_declared(output.tensor, output_types_[index])};
      ++index;
    }
  }
  return results;
}

Tensor cast_if_exact(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype || !tensor.has_numbers()) return tensor;
  const Tensor cast = tensor.cast(dtype);
  return cast.has_numbers() && cast.reals() == tensor.reals() ? cast : tensor;
}

}  // namespace suture

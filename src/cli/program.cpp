#include "cli/program.hpp"

#include <CLI/CLI.hpp>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <span>

#include "cli/output.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"
#include "suture/report_file.hpp"

namespace suture::cli {
namespace {

/// Null unless the command has that option and it was given.
const CLI::Option* given(const CLI::App& command, const std::string& name) {
  const CLI::Option* option = command.get_option_no_throw(name);
  return option != nullptr && option->count() > 0 ? option : nullptr;
}

Status run_and_report(const CLI::App& command, const std::function<Status()>& action) {
  const CLI::Option* report = given(command, "--report");
  if (report == nullptr) return action();
  const auto path = report->as<std::string>();
  for (const CLI::Option* other : command.get_options()) {
    for (const std::string& word : other->results()) {
      if (std::error_code absent; other != report && (word == path || std::filesystem::equivalent(word, path, absent)))
        fail(Status::usage, "--report {}: that file is {} too. Name another.", path, other->get_name());
    }
  }
  Status status = Status::ok;
  with_report_file(path, command.get_name(), [&] { status = action(); });
  return status;
}

/// Runs the action with what all commands share: progress, `--timing` and `--report`.
Status supervise(const CLI::App& command, const std::function<Status()>& action) {
  std::optional<Progress> progress;
  if (Progress::is_wanted() && given(command, "--quiet") == nullptr) progress.emplace(command.get_name());
  std::optional<Timing> timing;
  if (given(command, "--timing") != nullptr) timing.emplace();
  const Status status = run_and_report(command, action);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail(command.get_name() == "diff" ? Status::usage : Status::file,
         "cannot write to the standard output, so the results are incomplete. Check that the disk has room.");
  }
  return status;
}

/// CLI11 takes `[1,2]` for two words where a flag has several. With this in front, it leaves a word whole.
constexpr char guard = '\x1f';

/// Last to first, as CLI11 wants them.
std::vector<std::string> guarded_arguments(const CLI::App& app, std::span<char*> given) {
  const CLI::App* command = given.empty() ? nullptr : app.get_subcommand_no_throw(given.front());
  std::vector<std::string> arguments;
  int pending = 0;
  for (const std::string word : given) {
    arguments.push_back(pending > 0 ? guard + word : word);
    if (pending-- > 0 || command == nullptr || !word.starts_with("--")) continue;
    const CLI::Option* option = command->get_option_no_throw(word);
    pending = option != nullptr && option->get_type_size() > 1 ? option->get_type_size() : 0;
  }
  std::ranges::reverse(arguments);
  return arguments;
}

}  // namespace

template <class T>
Subcommand& Subcommand::option(const std::string& name, T& target, const std::string& help,
                               const std::string& value_name) {
  if constexpr (std::is_same_v<T, bool>) {
    app_->add_flag(name, target, help);
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::optional<double>> ||
                       std::is_same_v<T, std::string>) {
    app_->add_option(name, target, help)->type_name(value_name);
  } else {
    // One word each time, and taken whole: CLI11 would split `x:float32[1,3]` at its commas.
    const auto add = [&target](const std::string& word) { target.insert(target.end(), word); };
    app_->add_option_function<std::string>(name, add, help)->type_name(value_name)->trigger_on_parse();
  }
  return *this;
}

template Subcommand& Subcommand::option(const std::string&, bool&, const std::string&, const std::string&);
template Subcommand& Subcommand::option(const std::string&, int&, const std::string&, const std::string&);
template Subcommand& Subcommand::option(const std::string&, std::optional<double>&, const std::string&,
                                        const std::string&);
template Subcommand& Subcommand::option(const std::string&, double&, const std::string&, const std::string&);
template Subcommand& Subcommand::option(const std::string&, std::string&, const std::string&, const std::string&);
template Subcommand& Subcommand::option(const std::string&, std::vector<std::string>&, const std::string&,
                                        const std::string&);
template Subcommand& Subcommand::option(const std::string&, std::set<std::string, std::less<>>&, const std::string&,
                                        const std::string&);

Subcommand& Subcommand::required(const std::string& name, std::string& target, const std::string& help,
                                 const std::string& value_name) {
  app_->add_option(name, target, help)->type_name(value_name)->required();
  return *this;
}

Subcommand& Subcommand::negation(const std::string& name, bool& target, const std::string& help) {
  app_->add_flag_callback(name, [&target] { target = false; }, help);
  return *this;
}

Subcommand& Subcommand::reportable() {
  app_->add_option("--report", "Write an account of the run, also if it fails, to this .json or .html file")
      ->type_name("FILE");
  return *this;
}

Subcommand& Subcommand::words(const std::string& name, const std::string& value_names, const std::string& help,
                              const std::function<void(const std::vector<std::string>&)>& take) {
  if (value_names.empty()) {
    app_->add_flag_callback(name, [take] { take({}); }, help)->trigger_on_parse();
    return *this;
  }
  const auto count = static_cast<int>(std::ranges::count(value_names, ' ')) + 1;
  const auto callback = [take](CLI::results_t given) {
    for (std::string& word : given) word.erase(0, word.starts_with(guard) ? 1 : 0);
    take(given);
    return true;
  };
  app_->add_option(name, callback, help)->type_name(value_names)->type_size(count)->trigger_on_parse();
  return *this;
}

void Subcommand::runs(std::function<Status()> action) {
  app_->add_flag("--timing", "Print the time of each pass");
  app_->callback([chosen = chosen_, action = std::move(action)] { *chosen = action; });
}

Program::Program()
    : app_(std::make_unique<CLI::App>(
          "Turns PyTorch files and broken ONNX files into standard ONNX that gives the right numbers.", "suture")) {
  app_->set_version_flag("--version", "suture " SUTURE_VERSION);
  app_->require_subcommand(0, 1);
  app_->get_formatter()->enable_footer_formatting(false);
  app_->footer(R"(Examples:
  suture export model.pt2 -o model.onnx
  suture export model.pt -o model.onnx --input 'x:float32[batch,3,224,224]' --verify
  suture fix broken.onnx -o model.onnx
  suture export --help

Exit status: 0 done; 1 the model has problems that remain; 2 wrong usage or a bad rule or target file; 3 a file cannot be read or written.)");
}

Program::~Program() = default;

Subcommand Program::add(const std::string& name, const std::string& summary, const std::string& examples) {
  return {*app_->add_subcommand(name, summary)->footer("Examples:\n" + examples), chosen_};
}

Status Program::run(int argument_count, char** arguments) {
  try {
    app_->parse(guarded_arguments(*app_, std::span(arguments, argument_count).subspan(1)));
  } catch (const CLI::Success& request) {
    app_->exit(request);
    return Status::ok;
  } catch (const CLI::ParseError& error) {
    if (!app_->get_subcommands().empty())
      fail(Status::usage, "{}\nSee `suture {} --help`.", error.what(), app_->get_subcommands().front()->get_name());
    std::vector<std::string> names;
    for (const CLI::App* command : app_->get_subcommands({})) names.push_back(command->get_name());
    fail(Status::usage, "there is no command `{}`{}\nSee `suture --help`.", arguments[1],
         suggestion(arguments[1], names));
  }
  if (!chosen_) fail(Status::usage, "name a command.\n\n{}", app_->help());
  return supervise(*app_->get_subcommands().front(), chosen_);
}

}  // namespace suture::cli

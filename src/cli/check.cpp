#include "suture/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "cli/output.hpp"
#include "cli/subcommands.hpp"

namespace suture::cli {
namespace {

/// Groups the faults by kind. Those that cannot be repaired come last, where the user sees them.
std::string listing(const std::vector<Fault>& faults) {
  constexpr std::size_t shown = 5;
  std::map<std::pair<bool, std::string_view>, std::vector<const Fault*>> groups;
  for (const Fault& fault : faults) groups[{!fault.mendable, fault.name}].push_back(&fault);
  std::string text;
  for (const auto& [key, members] : groups) {
    const auto& [remains, name] = key;
    text += fmt::format("{} x{} ({})\n", name, members.size(), remains ? "fix cannot mend this" : "fix mends this");
    // Each placeholder is a different operator, and each of a target's faults a different cause, so all are listed.
    const std::size_t count =
        name == "placeholder" || name.starts_with("target_") ? members.size() : std::min(members.size(), shown);
    for (const Fault* fault : std::span(members).first(count))
      text += fmt::format("  {}: {}\n", fault->place, fault->message);
    if (count < members.size()) text += fmt::format("  and {} more, which --json lists\n", members.size() - count);
  }
  return text;
}

std::string verdict(const std::string& source, const std::vector<Fault>& faults) {
  if (faults.empty()) return source + " has no faults\n";
  return fmt::format("{} has {} fault{}, of which `suture fix` mends {}\n", source, faults.size(),
                     faults.size() == 1 ? "" : "s", std::ranges::count_if(faults, &Fault::mendable));
}

}  // namespace

void add_check(Program& program) {
  static std::string source;
  static ReadOptions options;
  static std::string target;
  static bool as_json = false;
  Subcommand command = program.add("check", "List every fault of an ONNX file, and whether `fix` mends it",
                                   R"(  suture check model.onnx
  suture check model.onnx --data weights.bin --json)");
  command.required("IN", source, "The ONNX file").option("--json", as_json, "Print JSON, with every fault");
  command.option("--data", options.data_path, "The external weights, a file or a folder, if they are elsewhere",
                 "PATH");
  add_assume_opset(command, options.assumed_opset);
  add_target_option(command, target);
  command.runs([] {
    const Report report = check(source, options, target);
    if (as_json) {
      print_result(faults_as_json(report));
    } else {
      for (const std::string& sentence : report.notes) print_note(sentence);
      print_result(listing(report.faults) + verdict(source, report.faults));
    }
    return report.faults.empty() ? Status::ok : Status::model;
  });
}

}  // namespace suture::cli

#include "suture/targets.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/output.hpp"
#include "cli/subcommands.hpp"

namespace suture::cli {

void add_targets(Program& program) {
  static std::string name;
  Subcommand command = program.add("targets", "List the runtimes that --target can write a model for",
                                   R"(  suture targets
  suture targets my-npu.target)");
  command.option("NAME", name, "One target to show. For a file of your own, this finds its mistakes");
  command.runs([] {
    const std::vector<TargetInfo> shown = name.empty() ? targets() : std::vector{describe_target(name)};
    std::size_t width = std::string_view("Target").size();
    for (const TargetInfo& each : shown) width = std::max(width, each.name.size());
    const auto print_row = [&](const auto&... cells) {
      print_result(fmt::format("{1:{0}}  {2:<5}  {3:7}  {4:8}  {5}\n", width, cells...));
    };
    print_row("Target", "Opset", "Sizes", "Evidence", "Runtime");
    for (const TargetInfo& each : shown) {
      print_row(each.name, each.opset, each.fixed_sizes ? "fixed" : "dynamic", each.was_run ? "run" : "not run",
                each.description);
    }
    return Status::ok;
  });
}

}  // namespace suture::cli

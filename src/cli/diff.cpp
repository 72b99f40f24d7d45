#include "suture/diff.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "support/spelling.hpp"

namespace suture::cli {
namespace {

constexpr std::size_t most_listed = 20;

void print_line(std::string_view line, Colour colour = Colour::none) {
  print_result(on_one_line(line), colour);
  print_result("\n");
}

template <class Item, class Print>
void print_first(const std::vector<Item>& items, std::string_view indent, Print print) {
  std::ranges::for_each(std::span(items).first(std::min(items.size(), most_listed)), print);
  if (items.size() > most_listed)
    print_line(fmt::format("{}and {} more, which --json lists", indent, items.size() - most_listed));
}

void print_change(const Difference::Change& change) {
  const auto& [name, before, after, detail] = change;
  if (before.empty()) return print_line(fmt::format("  + {}: {}", name, after), Colour::green);
  if (after.empty()) return print_line(fmt::format("  - {}: {}", name, before), Colour::red);
  print_line(fmt::format("  ~ {}: {}{}{}{}", name, before, before == after ? "" : " -> " + after,
                         detail.empty() ? "" : "; ", detail),
             Colour::yellow);
}

/// `Add, Erf, Mul x2`
std::string operators_in(const std::vector<Difference::Node>& nodes) {
  std::map<std::string_view, std::size_t> counts;
  for (const Difference::Node& node : nodes) ++counts[node.op];
  std::vector<std::string> each;
  each.reserve(counts.size());
  for (const auto& [op, count] : counts)
    each.push_back(count == 1 ? std::string(op) : fmt::format("{} x{}", op, count));
  return each.empty() ? "nothing" : fmt::to_string(fmt::join(each, ", "));
}

/// The layers of a model mostly change alike, so one region stands for all with the same operators.
void print_regions(const std::vector<Difference::Region>& regions) {
  struct Kind {
    std::string title;
    const Difference::Region* first;
    std::size_t count = 0;
  };
  std::vector<Kind> kinds;
  std::map<std::string, std::size_t> positions;
  for (const Difference::Region& region : regions) {
    const std::string title = fmt::format("{} -> {}", operators_in(region.removed), operators_in(region.added));
    const auto [position, is_new] = positions.try_emplace(title, kinds.size());
    ++(is_new ? kinds.emplace_back(Kind{title, &region}) : kinds[position->second]).count;
  }
  print_first(kinds, "  ", [](const Kind& kind) {
    print_line(
        fmt::format("  {}{}", kind.title, kind.count > 1 ? fmt::format("  ({} places; the first:)", kind.count) : ""));
    print_first(kind.first->removed, "      ", [](const auto& node) { print_line("    - " + node.text, Colour::red); });
    print_first(kind.first->added, "      ", [](const auto& node) { print_line("    + " + node.text, Colour::green); });
  });
}

void print(const Difference& difference) {
  for (const std::string& sentence : difference.notes) print_note(on_one_line(sentence));
  if (!difference.interface.empty()) print_line("interface", Colour::bold);
  print_first(difference.interface, "  ", print_change);
  if (!difference.operators.empty()) print_line("operators", Colour::bold);
  for (const auto& [name, before, after] : difference.operators)
    print_line(fmt::format("  {:>6} -> {:<6} {}", before, after, name));
  if (!difference.regions.empty()) print_line("regions", Colour::bold);
  print_regions(difference.regions);
  if (!difference.weights.empty()) print_line("weights", Colour::bold);
  print_first(difference.weights, "  ", print_change);
}

}  // namespace

void add_diff(Program& program) {
  static std::string before;
  static std::string after;
  static bool wants_json = false;
  program
      .add("diff", "Tell how the structure and weights of two models differ, whatever their names and order",
           R"(  suture diff model.onnx simple.onnx
  suture diff model.onnx simple.onnx --json

Exit status, as diff has it: 0 the same; 1 different; 2 trouble.)")
      .required("A", before, "A .onnx, .pt or .pt2 file")
      .required("B", after, "Another")
      .option("--json", wants_json, "Print JSON, with every difference")
      .runs([] {
        try {
          const Difference difference = diff(before, after);
          wants_json ? print_result(as_json(difference)) : print(difference);
          return difference.empty() ? Status::ok : Status::model;
        } catch (const Error& error) {
          throw Error(Status::usage, error.what());
        }
      });
}

}  // namespace suture::cli

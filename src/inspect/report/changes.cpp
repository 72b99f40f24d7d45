#include "inspect/report/changes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "inspect/draw/dot.hpp"
#include "inspect/draw/graphviz.hpp"
#include "inspect/draw/markup.hpp"
#include "ir/text.hpp"

namespace suture {
namespace {

/// A larger picture could not be read at the width of half a page.
constexpr std::ptrdiff_t most_boxes_and_edges = 130;
/// A longer example would bury the others, so it starts folded.
constexpr std::ptrdiff_t most_open_lines = 16;
constexpr std::size_t most_places = 5;

std::string_view heading_for(std::string_view stage) {
  static const std::map<std::string_view, std::string_view> headings{
      {"read", "Repairs"},     {"repair", "Repairs"},           {"repair_lowered", "Repairs"},
      {"legalize", "Repairs"}, {"declare_outputs", "Repairs"},  {"lower", "Lowerings"},
      {"edit", "Edits"},       {"simplify", "Simplifications"}, {"rewrite", "Your rules"}};
  return headings.contains(stage) ? headings.at(stage) : "Other changes";
}

class Changes {
 public:
  explicit Changes(const Record& record) : record_(&record) {
    std::vector<const Graph*> graphs;
    std::vector<std::string> dots;
    for (const auto& [name, count] : record.report.changes) {
      const ExampleRecorder::Example* example = record.examples.find(name);
      if (example == nullptr) continue;
      for (const Graph* graph : {example->before.get(), example->after.get()}) {
        std::string dot = to_dot(*graph, {.shows_places = false});
        if (std::ranges::count(dot, '\n') > most_boxes_and_edges) continue;
        graphs.push_back(graph);
        dots.push_back(std::move(dot));
      }
    }
    try {
      for (std::string& picture : lay_out(dots)) pictures_.emplace(graphs[pictures_.size()], std::move(picture));
    } catch (const Error& error) {
      why_no_pictures_ = fmt::format(R"(<p class="soft">The examples are text, since {}</p>)", escaped(error.what()));
    }
    for (const Fault& fault : record.report.faults) {
      if (fault.mendable) faults_[fault.name].push_back(&fault);
    }
  }

  std::string html() {
    std::string page;
    std::set<std::string_view> done;
    const auto add_section = [&](std::string_view stage) {
      if (done.insert(heading_for(stage)).second) page += section(heading_for(stage));
    };
    for (const StageTimes::Entry& stage : record_->times.entries) add_section(stage.name);
    add_section("");
    return page;
  }

 private:
  /// The most frequent first. Changes that have only a count share one card.
  std::string section(std::string_view heading) {
    std::vector<std::pair<std::string, std::size_t>> changes;
    std::ranges::copy_if(record_->report.changes, std::back_inserter(changes), [&](const auto& change) {
      return heading_for(record_->stage_of_change.at(change.first)) == heading;
    });
    if (changes.empty()) return "";
    std::ranges::stable_sort(changes, std::greater{}, &std::pair<std::string, std::size_t>::second);
    std::string entries;
    std::string chips;
    for (const auto& [name, count] : changes) {
      const ExampleRecorder::Example* example = record_->examples.find(name);
      const std::string title =
          fmt::format(R"(<code>{}</code> <span class="soft">&times;{}</span>)", escaped(name), count);
      if (example == nullptr && !faults_.contains(name)) {
        chips += fmt::format(R"(<span class="chip">{}</span>)", title);
      } else {
        entries += entry(title, name, example);
      }
    }
    return fmt::format("<h2>{}</h2>\n{}{}{}", heading, entries.empty() ? "" : std::exchange(why_no_pictures_, ""),
                       entries, chips.empty() ? "" : fmt::format("<div class=\"card chips\">{}</div>\n", chips));
  }

  std::string entry(const std::string& title, const std::string& name, const ExampleRecorder::Example* example) const {
    const auto is_short = [](const Graph& graph) {
      return std::ranges::count(to_text(graph), '\n') <= most_open_lines;
    };
    const bool is_open = example == nullptr || (is_short(*example->before) && is_short(*example->after));
    const std::string line = example != nullptr ? source_line_in(*example->before) : "";
    return fmt::format(
        "<details{}><summary>{}{}</summary>{}{}</details>\n", is_open ? " open" : "", title,
        line.empty() ? "" : fmt::format(R"( <span class="soft">&middot; {}</span>)", escaped(line)), places(name),
        example == nullptr ? ""
                           : fmt::format(R"(<div class="pair">{}{}</div>)", figure("Before", *example->before),
                                         figure("After", *example->after)));
  }

  static std::string source_line_in(const Graph& graph) {
    const Node* last = graph.exit().previous();
    return last != nullptr && last->origin ? last->origin->source : "";
  }

  std::string places(const std::string& name) const {
    if (!faults_.contains(name)) return "";
    const std::vector<const Fault*>& faults = faults_.at(name);
    std::string lines;
    for (const Fault* fault : std::span(faults).first(std::min(faults.size(), most_places)))
      lines +=
          fmt::format(R"(<p><span class="soft">{}:</span> {}</p>)", escaped(fault->place), escaped(fault->message));
    if (faults.size() > most_places)
      lines += fmt::format(R"(<p class="soft">and {} more</p>)", faults.size() - most_places);
    return fmt::format("<div>{}</div>", lines);
  }

  std::string figure(std::string_view caption, const Graph& graph) const {
    const auto picture = pictures_.find(&graph);
    return fmt::format(
        "<figure><h3>{}</h3>{}</figure>", caption,
        picture != pictures_.end() ? picture->second : fmt::format("<pre>{}</pre>", escaped(to_text(graph))));
  }

  const Record* record_;
  std::map<const Graph*, std::string> pictures_;
  /// Cleared once the page has shown it.
  std::string why_no_pictures_;
  std::map<std::string_view, std::vector<const Fault*>> faults_;
};

}  // namespace

std::string changes_as_html(const Record& record) { return Changes(record).html(); }

}  // namespace suture

// The report as a page. What needs the reader's attention comes first.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/draw/markup.hpp"
#include "inspect/report/changes.hpp"
#include "inspect/report/formats.hpp"

namespace suture {

extern const std::string_view report_style;

namespace {

constexpr std::size_t most_rows = 100;

struct Verdict {
  std::string_view colour;
  std::string_view words;
};

Verdict verdict_of(const std::optional<Verification>& verification) {
  if (!verification) return {"soft", "Not run"};
  switch (verification->outcome) {
    case Verification::Outcome::same: return {"good", "Verified"};
    case Verification::Outcome::different: return {"bad", "Results differ"};
    default: return {"warn", "Not verified"};
  }
}

std::string section(std::string_view heading, const std::string& content) {
  return content.empty() ? "" : fmt::format("<h2>{}</h2>\n{}\n", heading, content);
}

std::string card(const std::string& content, std::string_view colour = "") {
  return content.empty() ? "" : fmt::format(R"(<div class="card {}">{}</div>)", colour, content);
}

std::string code(std::string_view text) { return fmt::format("<code>{}</code>", escaped(text)); }
std::string soft(const std::string& markup) { return fmt::format(R"(<span class="soft">{}</span>)", markup); }

std::string row(const std::vector<std::string>& cells) {
  return fmt::format("<tr><td>{}</td></tr>", fmt::join(cells, "</td><td>"));
}

std::string table(const std::vector<std::string_view>& heads, std::vector<std::string> rows,
                  std::string_view kind = "") {
  if (rows.empty()) return "";
  if (const std::size_t count = rows.size(); count > most_rows) {
    rows.resize(most_rows);
    rows.push_back(row({soft(fmt::format("and {} more", count - most_rows))}));
  }
  return fmt::format(R"(<table class="{}">{}{}</table>)", kind,
                     heads.empty() ? "" : fmt::format("<tr><th>{}</th></tr>", fmt::join(heads, "</th><th>")),
                     fmt::join(rows, ""));
}

std::string list(const std::vector<std::string>& sentences) {
  std::string items;
  for (const std::string& sentence : sentences) items += fmt::format("<li>{}</li>", escaped(sentence));
  return items.empty() ? "" : fmt::format("<ul>{}</ul>", items);
}

std::string size_text(std::uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 1e3   ? fmt::format("{} B", bytes)
         : size < 1e6 ? fmt::format("{:.0f} kB", size / 1e3)
         : size < 1e9 ? fmt::format("{:.0f} MB", size / 1e6)
                      : fmt::format("{:.1f} GB", size / 1e9);
}

std::string header(const Record& record) {
  const bool is_written = record.result && !record.result->path.empty();
  const bool has_placeholders = record.result && !record.result->placeholders.empty();
  const Verdict verdict = record.status != Status::ok ? Verdict{"bad", "Failed"}
                          : has_placeholders          ? Verdict{"warn", "Done, with placeholders"}
                                                      : Verdict{"good", "Done"};
  return fmt::format(R"(<h1>suture {} <span class="badge {}">{}</span></h1><p class="soft">{}{}</p>)",
                     escaped(record.command), verdict.colour, verdict.words,
                     record.source ? code(record.source->path) + " &rarr; " : "",
                     is_written ? code(record.result->path) : "nothing was written");
}

std::string figures(const Record& record) {
  if (!record.source) return "";
  const auto figure = [](std::string_view name, std::string_view value, std::string_view colour = "") {
    return card(fmt::format(R"(<h3>{}</h3><b class="{}">{}</b>)", name, colour, value));
  };
  const auto change = [&](const auto& measure) {
    const std::string before = measure(*record.source);
    const std::string after = record.result ? measure(*record.result) : before;
    return before == after ? before : fmt::format("{} {}", soft(before + " &rarr;"), after);
  };
  const auto placeholders = [](const Overview& model) {
    std::size_t count = 0;
    for (const std::string& name : model.placeholders) count += model.operators.at(name);
    return std::to_string(count);
  };
  const Verdict verdict = verdict_of(record.verification);
  return fmt::format(R"(<div class="figures">{}{}{}{}</div>)",
                     figure("Nodes", change([](const Overview& model) { return std::to_string(model.nodes); })),
                     figure("Placeholders", change(placeholders)),
                     figure("Weights", change([](const Overview& model) { return size_text(model.weight_bytes); })),
                     figure("Verification", verdict.words, verdict.colour));
}

std::string what_remains(const Record& record) {
  std::vector<std::string> operators;
  for (const Unlowered& left : record.unlowered) {
    const std::string rule =
        left.reason.empty() || left.rule_to_start_from.empty()
            ? ""
            : fmt::format("<br>{} {}", soft("A rule to start from:"), code(left.rule_to_start_from));
    operators.push_back(
        row({fmt::format("{}&nbsp;{}", code(left.op), soft(fmt::format("&times;{}", left.count))),
             escaped(fmt::to_string(fmt::join(left.places, ", "))),
             left.reason.empty() ? soft("its arguments come from another that stays") : escaped(left.reason) + rule}));
  }
  std::vector<std::string> faults;
  for (const Fault& fault : record.report.faults) {
    if (!fault.mendable && fault.name != "placeholder")
      faults.push_back(row({code(fault.name), escaped(fault.place), escaped(fault.message)}));
  }
  return card(table({"Operator", "Where", "Why it stays"}, operators) + table({"Fault", "Where", "What"}, faults),
              "warn");
}

/// The message is left out where the verification's own section has it.
std::string failure(const Record& record) {
  if (record.error.empty() || (record.verification && record.error.starts_with(record.verification->summary)))
    return "";
  return card(fmt::format("<pre>{}</pre>", escaped(record.error)), "bad");
}

std::string verification(const Record& record) {
  if (!record.verification) return "";
  const Verification& result = *record.verification;
  const bool has_lines = result.summary.find('\n') != std::string::npos;
  return card(fmt::format("<{0}>{1}</{0}>{2}", has_lines ? "pre" : "p", escaped(result.summary), list(result.gaps)),
              verdict_of(result).colour);
}

std::string ports(std::string_view role, const std::vector<std::string>& lines) {
  std::vector<std::string> rows;
  for (const std::string_view line : lines) {
    const std::size_t colon = line.rfind(": ");
    rows.push_back(row({code(line.substr(0, colon)), soft(code(line.substr(colon + 2)))}));
  }
  return table({role, ""}, rows, "ports");
}

std::string operators_of(const Overview& model) {
  std::vector<std::pair<std::string, std::size_t>> counts(model.operators.begin(), model.operators.end());
  std::ranges::stable_sort(counts, std::greater{}, &std::pair<std::string, std::size_t>::second);
  std::string chips;
  for (const auto& [name, count] : counts) {
    chips +=
        fmt::format(R"(<span class="chip{}">{} {}</span>)", model.placeholders.contains(name) ? " placeholder" : "",
                    escaped(name), soft(std::to_string(count)));
  }
  return fmt::format(R"(<h3>Operators{}</h3><div class="chips">{}</div>)",
                     model.opset != 0 ? fmt::format(", opset {}", model.opset) : "", chips);
}

std::string before_and_after(const Record& record) {
  if (!record.source) return "";
  const auto side = [](std::string_view title, const std::optional<Overview>& model) {
    return card(
        fmt::format("<p><b>{}</b></p>{}", title,
                    model ? ports("Inputs", model->inputs) + ports("Outputs", model->outputs) + operators_of(*model)
                          : soft("There is no result.")));
  };
  return fmt::format(R"(<div class="pair">{}{}</div>)", side("Before", record.source), side("After", record.result));
}

/// The notes that no other section shows.
std::string notes(const Record& record) {
  std::vector<std::string> sentences = record.report.notes;
  std::erase_if(sentences, [&](const std::string& note) {
    const auto& result = record.verification;
    return note.starts_with("Placeholders remain") ||
           (result && (note == result->summary || std::ranges::count(result->gaps, note) > 0));
  });
  return card(list(sentences));
}

std::string times(const Record& record) {
  std::vector<std::string> rows;
  for (const auto& [name, seconds] : record.times.entries) {
    const double longest = std::ranges::max(record.times.entries, {}, &StageTimes::Entry::seconds).seconds;
    rows.push_back(row({std::string(name), soft(fmt::format("{:.3f} s", seconds)),
                        fmt::format(R"(<div class="bar" style="width: {:.1f}%"></div>)", 100 * seconds / longest)}));
  }
  return card(table({}, rows, "times"));
}

}  // namespace

std::string as_html(const Record& record) {
  const std::vector<std::string> parts{header(record),
                                       figures(record),
                                       section("Why it failed", failure(record)),
                                       section("What remains", what_remains(record)),
                                       section("Verification", verification(record)),
                                       section("Notes", notes(record)),
                                       section("Interface and operators", before_and_after(record)),
                                       changes_as_html(record),
                                       section("Time", times(record))};
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>suture {} {}</title>
<style>
{}</style>
</head>
<body><main>
{}</main></body>
</html>
)",
                     escaped(record.command), record.source ? escaped(record.source->path) : "", report_style,
                     fmt::join(parts, ""));
}

}  // namespace suture

#include "cli/output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "support/spelling.hpp"

namespace suture::cli {
namespace {

/// `label` and then the items, wrapped at the width of a terminal.
std::string paragraph(std::string_view label, const std::vector<std::string>& items) {
  constexpr std::size_t width = 110;
  std::string text;
  std::string line = fmt::format("  {:<8}", label);
  const std::size_t indent = line.size();
  for (const std::string& item : items) {
    if (line.size() > indent && line.size() + item.size() > width)
      text += std::exchange(line, std::string(indent, ' ')) + "\n";
    line += fmt::format(" {}{}", on_one_line(item), &item == &items.back() ? "" : ",");
  }
  return items.empty() ? "" : text + line + "\n";
}

std::vector<std::string> most_frequent_first(const std::map<std::string, std::size_t>& changes) {
  std::vector<std::pair<std::string, std::size_t>> sorted(changes.begin(), changes.end());
  std::ranges::stable_sort(sorted, std::greater{}, &std::pair<std::string, std::size_t>::second);
  std::vector<std::string> items;
  items.reserve(sorted.size());
  for (const auto& [name, count] : sorted) items.push_back(fmt::format("{} x{}", name, count));
  return items;
}

void print_message(const std::string& prefix, Colour colour, std::string_view message) {
  std::fputs(fmt::format("{} {}\n", painted(prefix, colour, stderr), printable(message)).c_str(), stderr);
}

}  // namespace

void print_result(std::string_view text, Colour colour) {
  std::fputs(painted(printable(text), colour, stdout).c_str(), stdout);
}

void print_note(std::string_view sentence) { print_message("suture: note:", Colour::yellow, sentence); }

void print_error(std::string_view message) { print_message("suture:", Colour::red, message); }

Timing::~Timing() {
  const std::chrono::duration<double> total = std::chrono::steady_clock::now() - start_;
  times_.entries.push_back({"total", total.count()});
  for (const auto& [name, seconds] : times_.entries)
    std::fputs(fmt::format("{:<16}{:8.3f} s\n", name, seconds).c_str(), stderr);
}

void FileArguments::add_to(Subcommand& command, const std::string& source_help, bool needs_destination) {
  command.required("IN", source, source_help);
  if (needs_destination) {
    command.required("-o", destination, "The ONNX file to write", "FILE");
  } else {
    command.option("-o", destination, "The file to write", "FILE");
  }
  command.option("-q,--quiet", quiet, "Print nothing but errors").reportable();
}

Status FileArguments::print(const Report& report) const {
  if (quiet) return Status::ok;
  for (const std::string& sentence : report.notes) print_note(sentence);
  print_result("Wrote", report.outputs.empty() ? Colour::none : Colour::green);
  print_result(fmt::format(" {}\n", report.outputs.empty() ? "nothing" : destination));
  print_result(paragraph("rewrote", most_frequent_first(report.changes)) + paragraph("inputs", report.inputs) +
               paragraph("outputs", report.outputs));
  return Status::ok;
}

void add_verify_options(Subcommand& command, VerifyOptions& options, const std::string& other_data) {
  command
      .option("--data", options.data,
              "A .npz file of inputs to verify with, instead of made-up ones; may be repeated" + other_data, "PATH")
      .option("--rtol", options.rtol, "The relative tolerance; by default it follows the dtype", "X")
      .option("--atol", options.atol, "The absolute tolerance; by default it follows the dtype", "X")
      .option("--min-cosine", options.min_cosine, "For a lossy result: the least cosine similarity of an output", "X")
      .option("--min-top1", options.min_top1, "For a lossy result: the least top-1 agreement, from 0 to 1", "X")
      .option("--max-divergence", options.max_divergence,
              "For a lossy result: the most KL divergence of the first output", "X")
      .option("--seed", options.seed, "Of the made-up inputs; 0 unless given", "N")
      .option("--save-mismatch", options.mismatch_folder,
              "On a mismatch, save the piece in which it arises, with its inputs", "FOLDER")
      .option("--runner", options.runner, "Verify by running PROGRAM MODEL IN.npz OUT.npz", "PROGRAM")
      .option("--runner-timeout", options.runner_timeout,
              "How long the runner or the target's runtime may take for one run; 600 unless given", "SECONDS");
}

void add_write_options(Subcommand& command, WriteOptions& options, const std::string& other_data) {
  command.option("--assume", options.assumptions, "State an assumption that a refusal named; may be repeated", "NAME")
      .option("--skip", options.skip, "A pass, rule, repair or step to leave out; may be repeated", "NAME")
      .option("--print-after", options.print_after, "Print the graph after this pass, or after `all`", "PASS")
      .option("--verify", options.verify, "Write the model only if it gives the same results as the original");
  add_verify_options(command, options.verification, other_data);
}

void add_target_option(Subcommand& command, std::string& target) {
  command.option("--target", target, "The runtime that the model is for: a name from `suture targets`, or a file",
                 "NAME");
}

void add_assume_opset(Subcommand& command, int& opset) {
  command.option("--assume-opset", opset, "Read the nodes as of this opset, whatever the file imports", "N");
}

void add_rule_options(Subcommand& command, WriteOptions& options) {
  command.option("--rules", options.rule_files, "A file of your own rules; may be repeated", "FILE");
}

}  // namespace suture::cli

#pragma once

#include <string_view>

#include "cli/program.hpp"
#include "cli/terminal.hpp"
#include "suture/options.hpp"
#include "suture/report.hpp"

// Results go to stdout and messages to stderr, both with control characters escaped.
namespace suture::cli {

void print_result(std::string_view text, Colour colour = Colour::none);
void print_note(std::string_view sentence);
void print_error(std::string_view message);

/// Prints the time of each stage, and of all, when it ends.
class Timing {
 public:
  ~Timing();

 private:
  StageTimes times_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The arguments of a command that reads one model and writes another.
struct FileArguments {
  std::string source;
  std::string destination;
  bool quiet = false;

  /// Adds `IN`, `-o`, `--quiet` and `--report`.
  void add_to(Subcommand& command, const std::string& source_help, bool needs_destination = true);
  /// Prints the notes, what was changed, and the interface of what was written.
  Status print(const Report& report) const;
};

/// Adds `--rules`.
void add_rule_options(Subcommand& command, WriteOptions& options);
void add_target_option(Subcommand& command, std::string& target);
/// Adds `--data`, `--rtol`, `--atol`, `--seed` and `--save-mismatch`.
void add_verify_options(Subcommand& command, VerifyOptions& options, const std::string& other_data = "");
/// Adds those, `--verify`, `--assume`, `--skip` and `--print-after`.
void add_write_options(Subcommand& command, WriteOptions& options, const std::string& other_data = "");

void add_assume_opset(Subcommand& command, int& opset);

}  // namespace suture::cli

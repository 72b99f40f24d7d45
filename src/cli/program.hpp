#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "suture/error.hpp"

namespace CLI {
class App;
}

// A thin wrapper of CLI11, whose header takes too long to compile in the file of each command.
namespace suture::cli {

class Subcommand {
 public:
  Subcommand(CLI::App& app, std::function<Status()>& chosen) : app_(&app), chosen_(&chosen) {}

  /// `name` is `MODEL` for a positional argument, or like `-o,--out`. `T` is bool for a flag, int, double, an optional
  /// double, std::string, or a vector or set of strings for an option that may be repeated.
  template <class T>
  Subcommand& option(const std::string& name, T& target, const std::string& help, const std::string& value_name = "");
  Subcommand& required(const std::string& name, std::string& target, const std::string& help,
                       const std::string& value_name = "");
  /// A flag that sets `target` to false.
  Subcommand& negation(const std::string& name, bool& target, const std::string& help);
  /// Adds `--report`.
  Subcommand& reportable();
  /// A flag that takes one word for each in `value_names`, such as `OLD NEW`. `take` gets them each time it is met.
  Subcommand& words(const std::string& name, const std::string& value_names, const std::string& help,
                    const std::function<void(const std::vector<std::string>&)>& take);
  void runs(std::function<Status()> action);

 private:
  CLI::App* app_;
  std::function<Status()>* chosen_;
};

class Program {
 public:
  Program();
  ~Program();

  Subcommand add(const std::string& name, const std::string& summary, const std::string& examples);
  /// Parses the command line, and runs the command that it names.
  Status run(int argument_count, char** arguments);

 private:
  std::unique_ptr<CLI::App> app_;
  std::function<Status()> chosen_;
};

}  // namespace suture::cli

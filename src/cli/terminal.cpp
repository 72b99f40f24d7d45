#include "cli/terminal.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <tuple>

namespace suture::cli {
namespace {

using namespace std::chrono_literals;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::string painted(std::string text, Colour colour, std::FILE* stream) {
  const bool takes_colour =
      ::isatty(::fileno(stream)) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
  if (colour == Colour::none || !takes_colour) return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

bool Progress::is_wanted() { return ::isatty(STDERR_FILENO) != 0; }

void Progress::begin(const Stage& stage) {
  const std::scoped_lock lock(mutex_);
  stage_ = stage.name();
  draw();
}

void Progress::advance(std::string_view work, std::size_t done, std::size_t total) {
  const std::scoped_lock lock(mutex_);
  stage_ = fmt::format("{} {} of {}", work, done, total);
}

void Progress::end(const Stage& /*stage*/) {
  const std::scoped_lock lock(mutex_);
  stage_.clear();
  if (shown_width_ > 0) show("");
}

void Progress::tick(const std::stop_token& stop) {
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex_);
  while (!stopped.wait_for(lock, stop, 100ms, [&] { return stop.stop_requested(); })) draw();
}

void Progress::draw() {
  const auto elapsed = std::chrono::steady_clock::now() - start_;
  if (stage_.empty() || elapsed < 1s) return;
  constexpr std::string_view spinner = "|/-\\";
  show(
      fmt::format("{} suture {}: {}, {} s", spinner[elapsed / 100ms % spinner.size()], command_, stage_, elapsed / 1s));
}

void Progress::show(const std::string& line) {
  // Spaces erase on any terminal.
  const std::string text = fmt::format("\r{:{}}\r", line, std::max(line.size(), shown_width_));
  shown_width_ = line.size();
  std::ignore = ::write(STDERR_FILENO, text.data(), text.size());
}

}  // namespace suture::cli

#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "pipeline/stage.hpp"

// What only a terminal is shown.
namespace suture::cli {

/// The values are the terminal's own codes.
enum class Colour : std::uint8_t { none = 0, bold = 1, red = 31, green = 32, yellow = 33 };

/// `text` as it is, unless `stream` is a terminal that takes colour and NO_COLOR is unset or empty.
std::string painted(std::string text, Colour colour, std::FILE* stream);

/// Once a command has run for a second, keeps a line on stderr with its stage and time. The line is gone between
/// stages, which is when commands print.
class Progress : Observer {
 public:
  static bool is_wanted();

  explicit Progress(std::string command) : command_(std::move(command)) {}

 private:
  void begin(const Stage& stage) override;
  void advance(std::string_view work, std::size_t done, std::size_t total) override;
  void end(const Stage& stage) override;
  void tick(const std::stop_token& stop);
  void draw();
  void show(const std::string& line);

  std::string command_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::string stage_;
  std::size_t shown_width_ = 0;
  /// Last, so that it starts after the others and stops before them.
  std::jthread ticker_{[this](const std::stop_token& stop) { tick(stop); }};
};

}  // namespace suture::cli

// Stands in for libFuzzer's main in the ordinary build: tries each file that is named, and says how it went.

#include <fmt/format.h>

#include <cstdio>
#include <span>

#include "support/file.hpp"
#include "suture/error.hpp"
#include "target.hpp"

int main(int argc, char** argv) {
  for (const char* path : std::span(argv, argc).subspan(1)) {
    const auto file = suture::File::open(path);
    // Printed first, so that a crash shows its input.
    fmt::print("{}: ", path);
    std::fflush(stdout);
    try {
      suture::fuzz::try_input(file->read(0, file->size()));
      fmt::print("accepted\n");
    } catch (const suture::Error&) {
      fmt::print("refused\n");
    }
  }
}

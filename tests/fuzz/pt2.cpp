// A .pt2 file: its archive, its JSON program, and the weights that it lists or pickles.

#include "exercise.hpp"
#include "formats/read.hpp"
#include "scratch.hpp"
#include "target.hpp"

void suture::fuzz::try_input(std::string_view input) {
  const std::string path = scratch_file("model.pt2", input);
  Report report;
  if (identify(path) == FileKind::exported_program) exercise(read_exported_program(path, report));
}

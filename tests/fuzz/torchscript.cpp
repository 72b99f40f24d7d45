// What is read of a TorchScript file without libtorch: its storages, its recorded inputs and the calls in its code.

#include "formats/read.hpp"
#include "scratch.hpp"
#include "target.hpp"
#include "torchscript/helper/archive.hpp"

void suture::fuzz::try_input(std::string_view input) {
  // libtorch hands over the stack traces as text, which may be any that the file holds.
  libtorch::source_in_stack(input);
  const std::string path = scratch_file("model.pt", input);
  if (identify(path) != FileKind::torchscript) return;
  for (const auto& [name, result_count] : libtorch::survey(path).custom_operators)
    libtorch::schemas_of(name, result_count);
}

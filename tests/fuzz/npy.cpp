// A .npy file, as `edit --constant` and `--set-weight` read it.

#include "exercise.hpp"
#include "formats/containers/npz.hpp"
#include "target.hpp"

void suture::fuzz::try_input(std::string_view input) { exercise(read_npy(input, "input.npy")); }

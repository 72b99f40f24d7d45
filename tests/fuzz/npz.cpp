// A .npz file, as `--data` gives it and as a runner answers.

#include "formats/containers/npz.hpp"

#include "exercise.hpp"
#include "scratch.hpp"
#include "target.hpp"

void suture::fuzz::try_input(std::string_view input) {
  const Zip npz(File::open(scratch_file("input.npz", input)));
  for (const std::string& entry : npz.names()) {
    const std::string name = npz.top_folder() + entry.substr(0, entry.rfind(".npy"));
    if (const auto array = read_npz_array(npz, name)) exercise(*array);
  }
}

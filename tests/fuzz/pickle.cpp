// A pickle, and the views of a storage that its tensors describe.

#include "exercise.hpp"
#include "formats/containers/saved_tensors.hpp"
#include "scratch.hpp"
#include "target.hpp"

void suture::fuzz::try_input(std::string_view input) {
  static const auto storage = File::open(scratch_file("storage", std::string(1 << 16, '\1')));
  const Pickle pickle(std::string(input), "input.pkl");
  for (const Pickled& object : pickle.objects()) {
    const PickledTensor view(object);
    if (!view.dtype) continue;
    exercise(view_of_storage({storage, 0, storage->size()}, *view.dtype, view.shape, view.strides, view.offset));
  }
}

// Inference on an ONNX file that nothing but the reader has checked, as in `suture infer`.

#include "analysis/shapes/infer.hpp"

#include "formats/read.hpp"
#include "scratch.hpp"
#include "target.hpp"

void suture::fuzz::try_input(std::string_view input) {
  Report report;
  Model model = read_onnx(scratch_file("model.onnx", input), report);
  infer_model(model);
}

// An ONNX file: telling its kind, its framing, its graphs, its external data and PyTorch's dialects.

#include "exercise.hpp"
#include "formats/read.hpp"
#include "scratch.hpp"
#include "target.hpp"

void suture::fuzz::try_input(std::string_view input) {
  // The name that the seeds with external data record.
  static const std::string weights = scratch_file("weights.bin", std::string(1 << 16, '\1'));
  Report report;
  exercise(read_onnx(scratch_file("model.onnx", input), report));
}

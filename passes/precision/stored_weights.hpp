#pragma once

#include <fstream>
#include <memory>

#include "numeric/quantize.hpp"
#include "passes/edit/steps.hpp"
#include "passes/precision/weight_matrices.hpp"
#include "support/temporary_folder.hpp"

namespace suture::editing {

/// The nodes that a quantized weight is read through.
enum class WeightForm : std::uint8_t {
  /// A DequantizeLinear, behind which a runtime must compute in floats.
  dequantized,
  /// A DequantizeLinear that a runtime is meant to merge with its layer, whose input is quantized too.
  integer_layer,
  /// The same, with one scale for the whole tensor, where its rows are not the channels of the layer's result.
  one_scale,
  /// ONNX Runtime's MatMulNBits and GatherBlockQuantized.
  blocked_operators,
};

/// Whether those operators can replace every reader of the weight.
bool fits_blocked_operators(const Weight& weight, std::size_t block_size, const Target& target);

/// Whether the target dequantizes no unsigned integers. Such a runtime, like TensorRT, takes no zero point but 0.
bool needs_symmetric_levels(const Target& target);

/// Puts quantized weights in place of the floating ones. Their codes wait in a temporary file, and not in memory.
class WeightStore {
 public:
  explicit WeightStore(const Editor& editor);

  /// Readers of the weight may be erased.
  void replace(const Weight& weight, WeightForm form, const numeric::Scheme& scheme, numeric::QuantizedMatrix matrix);
  Tensor spilled(DType dtype, Ints shape, const std::string& bytes);

 private:
  const Editor& editor_;
  TemporaryFolder folder_;
  std::ofstream out_;
  std::shared_ptr<const File> in_;
  std::uint64_t size_ = 0;
};

/// Adds a standard node just before `position`, and returns it.
Node& insert_node(const Editor& editor, Node& position, std::string_view op, std::vector<Value*> inputs);

}  // namespace suture::editing

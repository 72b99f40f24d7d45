#include "verify/verify.hpp"

#include "formats/onnx/write.hpp"
#include "ir/clone.hpp"
#include "pipeline/record.hpp"
#include "support/fail.hpp"
#include "support/temporary_folder.hpp"
#include "verify/verifier.hpp"

namespace suture {

namespace {

bool rounds_to_8_bits(const Node& node) {
  return node.is("com.microsoft::MatMulNBits") && node.attribute_or<std::int64_t>("accuracy_level", 0) == 4;
}

bool is_quantized_lstm(const Node& node) { return node.is("com.microsoft::DynamicQuantizeLSTM"); }

/// That level permits the kernel to round its activations, which moves the results far more than a fault might.
Verification compare_without_rounding(const Model& original, const verification::Candidate& converted,
                                      const Settings& settings) {
  const Model exact = clone(original);
  walk(*exact.graph, [](Node& node) {
    if (rounds_to_8_bits(node)) node.remove_attribute("accuracy_level");
  });
  const TemporaryFolder folder;
  write_onnx(exact, folder.file("original.onnx"));
  Verification result = compare_with_original(folder.file("original.onnx"), converted, settings);
  result.gaps.emplace_back("The original ran without accuracy_level=4, which lets MatMulNBits round its activations.");
  return result;
}

}  // namespace

Verification compare_with_original(const std::string& original, const verification::Candidate& converted,
                                   const Settings& settings) {
  std::optional<verification::Original> reference;
  try {
    reference.emplace(original);
  } catch (const Error& error) {
    if (identify(original) != FileKind::onnx) throw;
    return {
        Verification::Outcome::not_verified,
        fmt::format("The model is not verified: the original cannot be read without the repairs. {}", error.what())};
  }
  reference->declare_inputs(settings.inputs);
  const auto has_lost = [&](const auto& holds) {
    return !settings.verification.is_lossy() && any_node(*reference->model().graph, holds) &&
           !any_node(*converted.model().graph, holds);
  };
  if (has_lost(rounds_to_8_bits)) return compare_without_rounding(reference->model(), converted, settings);
  Verification result = compare_runs(*reference, converted, settings, settings.widens_floats);
  if (result.outcome == Verification::Outcome::different && has_lost(is_quantized_lstm)) {
    result.summary +=
        "\nDynamicQuantizeLSTM rounds its activations to 8 bits, and LSTM does not. Write the model without --verify, "
        "and compare the two files with `suture verify --lossy`.";
  }
  return result;
}

void require_same(Verification result, Context& context) {
  if (context.record != nullptr) context.record->verification = result;
  if (result.outcome != Verification::Outcome::same) fail(Status::model, "{}\nNothing was written.", result.summary);
  for (std::string& gap : result.gaps) context.report.note(std::move(gap));
  context.report.note(std::move(result.summary));
}

}  // namespace suture

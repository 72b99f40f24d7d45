#include "verify/verify.hpp"

#include "pipeline/record.hpp"
#include "support/fail.hpp"
#include "verify/verifier.hpp"

namespace suture {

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
  return compare_runs(*reference, converted, settings, settings.widens_floats);
}

void require_same(Verification result, Context& context) {
  if (context.record != nullptr) context.record->verification = result;
  if (result.outcome != Verification::Outcome::same) fail(Status::model, "{}\nNothing was written.", result.summary);
  for (std::string& gap : result.gaps) context.report.note(std::move(gap));
  context.report.note(std::move(result.summary));
}

}  // namespace suture

#include "suture/verify.hpp"

#include "passes/targets/catalog.hpp"
#include "pipeline/files.hpp"
#include "pipeline/record.hpp"
#include "support/fail.hpp"
#include "verify/verifier.hpp"

namespace suture {

Verification verify(const std::string& original, const std::string& converted, const VerifyOptions& options) {
  const FileKind kind = identify(converted);
  if (kind != FileKind::onnx && identify(original) == FileKind::onnx) {
    fail(Status::usage, "{} is a PyTorch file. Name the original first, and then the ONNX file made from it.",
         converted);
  }
  const Stage stage("verify");
  const verification::TargetRuntime runtime = verification::start_runtime(*load_target(options.target), options);
  const verification::Original reference(original);
  Report ignored;
  const Model model = read_model(converted, kind, ignored);
  Verification result = compare_runs(reference, {model, converted, runtime}, {.verification = options}, false);
  if (Record* record = Record::current()) {
    record->source = overview_of(reference.model(), original);
    record->result = overview_of(model, converted);
    record->verification = result;
    if (result.outcome != Verification::Outcome::same) record->status = Status::model;
  }
  return result;
}

}  // namespace suture

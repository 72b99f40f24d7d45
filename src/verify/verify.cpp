// The two ways in: the command `verify`, and the last gate of a command that writes.

#include "verify/verify.hpp"

#include "commands/stages.hpp"
#include "formats/onnx/write.hpp"
#include "inspect/report/record.hpp"
#include "support/fail.hpp"
#include "support/temporary_folder.hpp"
#include "verify/verifier.hpp"

namespace suture {
namespace {

using verification::Candidate;
using verification::Original;

Verification compare_with(const std::string& original, const Candidate& converted, const WriteOptions& options,
                          bool is_recast) {
  std::optional<Original> reference;
  try {
    reference.emplace(original);
  } catch (const Error& error) {
    return {
        Verification::Outcome::not_verified,
        fmt::format("The model is not verified: the original cannot be read without the repairs. {}", error.what())};
  }
  return compare_runs(*reference, converted, options, is_recast);
}

void require_same(const std::string& original, const Candidate& converted, const WriteOptions& options, Report& report,
                  bool is_recast) {
  record_result(converted.model(), "");
  Verification result = compare_with(original, converted, options, is_recast);
  record_verification(result);
  if (result.outcome != Verification::Outcome::same) fail(Status::model, "{}\nNothing was written.", result.summary);
  for (std::string& gap : result.gaps) report.note(std::move(gap));
  report.note(std::move(result.summary));
}

}  // namespace

Verification verify(const std::string& original, const std::string& converted, const VerifyOptions& options) {
  const FileKind kind = identify(converted);
  if (kind != FileKind::onnx && identify(original) == FileKind::onnx) {
    fail(Status::usage, "{} is a PyTorch file. Name the original first, and then the ONNX file made from it.",
         converted);
  }
  const Stage stage("verify");
  const Original reference(original);
  Report ignored;
  const Model model = read_model(converted, kind, ignored);
  record_result(model, converted);
  Verification result = compare_runs(reference, {model, converted}, {.verification = options}, false);
  record_verification(result);
  if (Record* record = Record::current(); record != nullptr && result.outcome != Verification::Outcome::same)
    record->status = Status::model;
  return result;
}

void verify_if_asked(const Model& converted, const std::string& original, const WriteOptions& options, Report& report,
                     bool is_recast) {
  if (Record* record = Record::current()) record->update(report, "");
  if (!options.verify) return;
  const Stage stage("verify", report);
  const TemporaryFolder folder;
  const std::string path = folder.file("converted.onnx");
  write_onnx(converted, path);
  require_same(original, {converted, path}, options, report, is_recast);
}

void verify_if_asked(const std::string& converted, const std::string& original, const WriteOptions& options,
                     Report& report) {
  if (Record* record = Record::current()) record->update(report, "");
  if (!options.verify) return;
  const Stage stage("verify", report);
  Report ignored;
  const Model model = read_model(converted, identify(converted), ignored);
  require_same(original, {model, converted}, options, report, false);
}

}  // namespace suture

#include "torchscript/helper/script.hpp"

#include <algorithm>

#include "formats/containers/zip.hpp"
#include "support/fail.hpp"

namespace suture::libtorch {
namespace {

/// Gives each operator that PyTorch lacks a schema without a kernel, so that the code compiles. Returns their names.
std::string declare_missing_operators(Torch& torch, const Survey& survey) {
  std::string names;
  for (const auto& [name, result_count] : survey.custom_operators) {
    if (!torch.overloads(name).empty()) continue;
    names += (names.empty() ? "" : ", ") + name;
    for (const std::string& schema : schemas_of(name, result_count)) torch.declare(schema);
  }
  return names;
}

Handle load(Torch& torch, const Survey& survey, Torch::Purpose purpose) {
  if (!Zip::begins(*survey.file) && purpose == Torch::Purpose::saving)
    fail(Status::usage, "it is a flatbuffer, which suture does not write. Load it, and save it with torch.jit.save.");
  const std::string missing = declare_missing_operators(torch, survey);
  try {
    return torch.load(survey, purpose);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    const std::string cause = cause_of(error);
    if (!missing.empty() || cause.find("torch.classes") != std::string::npos) {
      fail(Status::file,
           "it needs an operator library that suture does not have ({}). Export the model with "
           "torch.export.save: a .pt2 file is read without it.",
           missing.empty() ? cause : missing);
    }
    fail(Status::file,
         "libtorch cannot load it: {}.\nIt is damaged, or from a PyTorch after {}. Fetch or save it again.", cause,
         torch.release());
  }
}

}  // namespace

Script::Script(Kernels& kernels, const std::string& path, Torch::Purpose purpose)
    : kernels_(kernels), survey_(survey(path)), module_(load(torch(), survey_, purpose)) {}

std::string Script::entry() const {
  const std::vector<std::string> methods = torch().method_names(module_);
  // Of an overloaded `forward`, as the recurrent layers have, the first takes plain tensors.
  for (const char* name : {"forward", "forward__0"}) {
    if (std::ranges::count(methods, name) > 0) return name;
  }
  if (methods.size() == 1) return methods.front();
  fail(Status::file,
       "it has {} methods, and none is `forward`. Script or trace a module whose forward does what you "
       "want, and save that.",
       methods.size());
}

const Block* Script::code(const std::string& function) {
  if (!code_.contains(function)) code_[function] = torch().code(function, Torch::Calls::kept);
  const std::optional<Block>& found = code_[function];
  return found ? &*found : nullptr;
}

std::optional<exchange::StoredTensor> Script::stored(const Memory& tensor) const {
  const std::optional<std::uint64_t> offset = torch().offset_in_file(tensor.storage);
  if (!offset) return std::nullopt;
  if (tensor.is_lazy) {
    fail(Status::model, "it holds a lazily conjugated weight. Call resolve_conj() on it, and save the model again.");
  }
  const DType dtype = dtype_of(tensor);
  const std::uint64_t length = survey_.records.at(*offset).length;
  const std::uint64_t skipped = std::min<std::uint64_t>(tensor.offset * (bit_width(dtype) / 8), length);
  return exchange::StoredTensor{dtype, tensor.shape, tensor.strides, *offset + skipped, length - skipped};
}

}  // namespace suture::libtorch

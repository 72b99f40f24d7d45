#include "run/session.hpp"

#define ORT_API_MANUAL_INIT
#include <dlfcn.h>
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <unordered_set>

#include "formats/onnx/write.hpp"
#include "formats/read.hpp"
#include "onnxruntime_at_build.hpp"
#include "run/loadable.hpp"
#include "support/fail.hpp"
#include "support/temporary_folder.hpp"

namespace suture {
namespace {

using exchange::NamedTensor;
using exchange::Tensors;

/// The library has its own ONNX and protobuf inside, and exports neither, so they cannot clash with suture's.
const OrtApi* load_api() {
  // A wheel has its own copy, under a name that no other in the process can have.
  void* library = dlopen("$ORIGIN/libonnxruntime-suture.so", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) library = dlopen(SUTURE_ONNXRUNTIME_AT_BUILD, RTLD_LAZY | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) fail(Status::file, "cannot load ONNX Runtime: {}. Build suture again.", dlerror());
  const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    fail(Status::file, "ONNX Runtime {} is too old. Install 1.{} or later.", base->GetVersionString(), ORT_API_VERSION);
  }
  return api;
}

const Ort::Env& environment() {
  // Never destroyed, as the library's own statics may be gone by then.
  static const Ort::Env* const shared = [] {
    Ort::InitApi(load_api());
    auto* created = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "suture");
    created->DisableTelemetryEvents();
    return created;
  }();
  return *shared;
}

/// ONNX Runtime's message on one line, without the words that name its source files or the model's path.
std::string shortened(std::string_view message) {
  constexpr std::size_t longest = 400;
  constexpr std::string_view end_of_path = " failed:";
  if (const std::size_t at = message.find(end_of_path); message.starts_with("Load model from") && at != message.npos)
    message.remove_prefix(at + end_of_path.size());
  std::string text;
  while (!message.empty() && text.size() < longest) {
    const std::string_view word = message.substr(0, message.find_first_of(" \n"));
    message.remove_prefix(std::min(word.size() + 1, message.size()));
    const auto holds = [&](std::string_view part) { return word.find(part) != std::string_view::npos; };
    if (word.empty() || holds(".cc:") || holds(".h:") || holds("onnxruntime::") || holds("std::")) continue;
    text.append(text.empty() ? "" : " ").append(word.substr(0, longest));
  }
  return message.empty() ? text : text + " ...";
}

template <class Action>
auto attempt(std::string_view what, const Action& action) {
  try {
    return action();
  } catch (const Ort::Exception& error) {
    fail(Status::model, "ONNX Runtime cannot {}: {}", what, shortened(error.what()));
  }
}

Ort::SessionOptions session_options(Session::Optimize optimize) {
  Ort::SessionOptions options;
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  // Idle threads would take the processor from the model that this one is compared with.
  options.AddConfigEntry("session.force_spinning_stop", "1");
  if (optimize == Session::Optimize::not_at_all) {
    options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetIntraOpNumThreads(1).DisableCpuMemArena().DisableMemPattern();
  }
  return options;
}

/// The C interface numbers the dtypes as onnx.proto does up to float4e2m1, and then goes on in this order.
constexpr auto later_dtypes = std::to_array({DType::uint2, DType::int2, DType::float8e8m0});
constexpr int first_later_number = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2;

ONNXTensorElementDataType to_runtime(DType dtype) {
  const auto* later = std::ranges::find(later_dtypes, dtype);
  return static_cast<ONNXTensorElementDataType>(
      later == later_dtypes.end() ? static_cast<int>(dtype) : first_later_number + (later - later_dtypes.begin()));
}

DType from_runtime(ONNXTensorElementDataType number) {
  const int later = number - first_later_number;
  if (later >= std::ssize(later_dtypes)) fail(Status::model, "ONNX Runtime returns a dtype that suture does not know");
  return later < 0 ? static_cast<DType>(number) : later_dtypes.at(later);
}

Ort::Value to_runtime(const Tensor& tensor) {
  const Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value value =
      Ort::Value::CreateTensor(allocator, tensor.shape().data(), tensor.shape().size(), to_runtime(tensor.dtype()));
  if (tensor.dtype() == DType::string) {
    for (std::size_t index = 0; const std::string& text : tensor.strings()) {
      std::ranges::copy(text, value.GetResizedStringTensorElementBuffer(index++, text.size()));
    }
  } else if (tensor.element_count() > 0) {
    std::ranges::copy(tensor.bytes(), static_cast<char*>(value.GetTensorMutableRawData()));
  }
  return value;
}

Tensor from_runtime(const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const DType dtype = from_runtime(info.GetElementType());
  const std::size_t count = info.GetElementCount();
  if (dtype == DType::string) {
    std::vector<std::string> texts;
    while (texts.size() < count) texts.push_back(value.GetStringTensorElement(texts.size()));
    return Tensor::from_strings(info.GetShape(), std::move(texts));
  }
  if (count == 0) return Tensor::from_bytes(dtype, info.GetShape(), "");
  const auto* bytes = static_cast<const char*>(value.GetTensorRawData());
  return Tensor::from_bytes(dtype, info.GetShape(), {bytes, value.GetTensorSizeInBytes()});
}

void append_tensors(const std::string& name, const Ort::Value& value, Tensors& tensors) {
  if (!value.HasValue()) return;
  if (value.IsTensor()) return tensors.push_back({name, from_runtime(value)});
  const Ort::AllocatorWithDefaultOptions allocator;
  for (std::size_t index = 0; index < value.GetCount(); ++index) {
    append_tensors("", value.GetValue(static_cast<int>(index), allocator), tensors);
  }
}

/// `given` under the names that the session takes. An input with a default is fed only if it is given by name.
Tensors match_inputs(const Ort::Session& session, Tensors given) {
  const std::vector<std::string> required = session.GetInputNames();
  std::unordered_set<std::string> names;
  for (const NamedTensor& input : given) names.insert(input.name);
  if (std::ranges::all_of(required, [&](const std::string& name) { return names.contains(name); })) {
    names = {required.begin(), required.end()};
    // GetOverridableInitializerNames leaks the names.
    for (std::size_t index = 0; index < session.GetOverridableInitializerCount(); ++index)
      names.insert(session.GetOverridableInitializerNameAllocated(index, Ort::AllocatorWithDefaultOptions()).get());
    std::erase_if(given, [&](const NamedTensor& input) { return !names.contains(input.name); });
    return given;
  }
  if (required.size() != given.size()) fail(Status::model, "it takes {} inputs, not {}", required.size(), given.size());
  for (std::size_t index = 0; index < given.size(); ++index) given[index].name = required[index];
  return given;
}

/// The model in the file, if it can be read and its opset is too new for the runtime.
std::optional<Model> read_if_too_new(const std::string& path) try {
  Report ignored;
  Model model = read_onnx(path, ignored);
  return is_too_new_to_load(model) ? std::optional(std::move(model)) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

/// Reading a large graph takes time, so the opset is looked at only if the runtime refuses the file.
Ort::Session load_file(const Ort::Env& runtime, const std::string& path, const Ort::SessionOptions& options) try {
  return {runtime, path.c_str(), options};
} catch (const Ort::Exception&) {
  const std::optional<Model> model = read_if_too_new(path);
  if (!model) throw;
  const TemporaryFolder folder;
  write_onnx(loadable_copy(*model), folder.file("model.onnx"));
  return {runtime, folder.file("model.onnx").c_str(), options};
}

}  // namespace

struct Session::Loaded {
  Ort::Session session;
};

Session::Session(const std::string& path, Optimize optimize) {
  const Ort::Env& runtime = environment();
  loaded_ = attempt("load the model", [&] {
    return std::make_unique<Loaded>(Loaded{load_file(runtime, path, session_options(optimize))});
  });
}

Session::Session(const Model& model, Optimize optimize) {
  const Ort::Env& runtime = environment();
  const std::string bytes = is_too_new_to_load(model) ? serialize_onnx(loadable_copy(model)) : serialize_onnx(model);
  loaded_ = attempt("load the model", [&] {
    return std::make_unique<Loaded>(Loaded{{runtime, bytes.data(), bytes.size(), session_options(optimize)}});
  });
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::vector<Type::Kind> Session::output_kinds() const {
  std::vector<Type::Kind> kinds;
  while (kinds.size() < loaded_->session.GetOutputCount()) {
    const ONNXType kind = loaded_->session.GetOutputTypeInfo(kinds.size()).GetONNXType();
    kinds.push_back(kind == ONNX_TYPE_TENSOR     ? Type::Kind::tensor
                    : kind == ONNX_TYPE_SEQUENCE ? Type::Kind::sequence
                                                 : Type::Kind::unknown);
  }
  return kinds;
}

Tensors Session::run(const Tensors& inputs) const {
  return attempt("run the model", [&] {
    const Tensors feed = match_inputs(loaded_->session, inputs);
    std::vector<const char*> fed;
    std::vector<Ort::Value> values;
    for (const auto& [name, tensor] : feed) {
      fed.push_back(name.c_str());
      values.push_back(to_runtime(tensor));
    }
    const std::vector<std::string> output_names = loaded_->session.GetOutputNames();
    std::vector<const char*> wanted(output_names.size());
    std::ranges::transform(output_names, wanted.begin(), &std::string::c_str);

    Ort::RunOptions quiet;
    quiet.SetRunLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    Tensors results;
    for (std::size_t index = 0; const Ort::Value& result : loaded_->session.Run(
                                    quiet, fed.data(), values.data(), values.size(), wanted.data(), wanted.size())) {
      append_tensors(output_names[index++], result, results);
    }
    return results;
  });
}

}  // namespace suture

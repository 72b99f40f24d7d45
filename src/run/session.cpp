#include "run/session.hpp"

#define ORT_API_MANUAL_INIT
#include <dlfcn.h>
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <algorithm>

#include "formats/onnx/write.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

#ifdef __APPLE__
constexpr const char* library_name = "libonnxruntime.dylib";
#else
constexpr const char* library_name = "libonnxruntime.so.1";
#endif

/// The library has its own ONNX and protobuf inside, and exports neither, so they cannot meet ours.
const OrtApi* load_api() {
  // A wheel has its own copy, under a name that no other in the process can have.
  void* library = dlopen("$ORIGIN/libonnxruntime-suture.so", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) library = dlopen(library_name, RTLD_LAZY | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) fail(Status::file, "cannot load ONNX Runtime: {}. Install onnxruntime-cpp.", dlerror());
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
    return new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "suture");
  }();
  return *shared;
}

/// ONNX Runtime's message on one line, without the words that name its own source files.
std::string shortened(std::string_view message) {
  constexpr std::size_t longest = 400;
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
  if (optimize == Session::Optimize::not_at_all) {
    options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetIntraOpNumThreads(1).DisableCpuMemArena().DisableMemPattern();
  }
  return options;
}

Type type_of(const Ort::TypeInfo& info) {
  switch (info.GetONNXType()) {
    case ONNX_TYPE_TENSOR: break;
    case ONNX_TYPE_SEQUENCE: return Type::sequence(type_of(info.GetSequenceTypeInfo().GetSequenceElementType()));
    case ONNX_TYPE_OPTIONAL: return Type::optional(type_of(info.GetOptionalTypeInfo().GetOptionalElementType()));
    default: return {};
  }
  const auto tensor = info.GetTensorTypeAndShapeInfo();
  const std::vector<const char*> names = tensor.GetSymbolicDimensions();
  Shape shape;
  for (const std::int64_t size : tensor.GetShape()) {
    const std::string_view name = names[shape.size()];
    shape.push_back(size >= 0 ? Dim(size) : name.empty() ? Dim::fresh() : Dim::symbol(name));
  }
  return Type::tensor(dtype_from_onnx(tensor.GetElementType()).value_or(DType::undefined), std::move(shape));
}

Ort::Value to_runtime(const Tensor& tensor) {
  const Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value value = Ort::Value::CreateTensor(allocator, tensor.shape().data(), tensor.shape().size(),
                                              static_cast<ONNXTensorElementDataType>(tensor.dtype()));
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
  const DType dtype = dtype_from_onnx(info.GetElementType()).value_or(DType::undefined);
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

void append_tensors(const Ort::Value& value, std::vector<Tensor>& tensors) {
  if (!value.HasValue()) return;
  if (value.IsTensor()) return tensors.push_back(from_runtime(value));
  const Ort::AllocatorWithDefaultOptions allocator;
  for (std::size_t index = 0; index < value.GetCount(); ++index) {
    append_tensors(value.GetValue(static_cast<int>(index), allocator), tensors);
  }
}

}  // namespace

struct Session::Loaded {
  Ort::Session session;
};

Session::Session(const std::string& path, Optimize optimize) {
  const Ort::Env& runtime = environment();
  loaded_ = attempt("load " + path, [&] {
    return std::make_unique<Loaded>(Loaded{{runtime, path.c_str(), session_options(optimize)}});
  });
}

Session::Session(const Model& model, Optimize optimize) {
  const Ort::Env& runtime = environment();
  const std::string bytes = serialize_onnx(model);
  loaded_ = attempt("load the model", [&] {
    return std::make_unique<Loaded>(Loaded{{runtime, bytes.data(), bytes.size(), session_options(optimize)}});
  });
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::vector<Session::Port> Session::inputs() const {
  std::vector<Port> ports;
  for (const std::string& name : loaded_->session.GetInputNames()) {
    ports.push_back({name, type_of(loaded_->session.GetInputTypeInfo(ports.size()))});
  }
  return ports;
}

std::vector<Session::Port> Session::outputs() const {
  std::vector<Port> ports;
  for (const std::string& name : loaded_->session.GetOutputNames()) {
    ports.push_back({name, type_of(loaded_->session.GetOutputTypeInfo(ports.size()))});
  }
  return ports;
}

std::vector<Tensor> Session::run(const Feed& feed) const {
  return attempt("run the model", [&] {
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
    std::vector<Tensor> results;
    for (const Ort::Value& result :
         loaded_->session.Run(quiet, fed.data(), values.data(), values.size(), wanted.data(), wanted.size())) {
      append_tensors(result, results);
    }
    return results;
  });
}

}  // namespace suture

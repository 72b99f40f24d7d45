// The program suture-torch, in which libtorch plays PyTorch's part. Only suture starts it.

#include <c10/core/GradMode.h>
#include <caffe2/serialize/read_adapter_interface.h>
#include <dlfcn.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/operator.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/headeronly/version.h>

#include <cstdlib>
#include <filesystem>

#include "formats/containers/zip.hpp"
#include "torchscript/helper/serve.hpp"
#include "torchscript/libtorch/code.hpp"
#include "torchscript/libtorch/surgery.hpp"

namespace suture::libtorch {
namespace {

/// The offset in the file of each storage, by its address.
using Offsets = std::unordered_map<const void*, std::uint64_t>;

/// Serves the file to libtorch. If it has `offsets` to note the storages in, it leaves out those that are not needed.
class Reader : public caffe2::serialize::ReadAdapterInterface {
 public:
  Reader(Survey survey, Offsets* offsets) : survey_(std::move(survey)), offsets_(offsets) {}

  std::size_t size() const override { return survey_.file->size(); }

  std::size_t read(std::uint64_t offset, void* buffer, std::size_t length, const char* /*what*/) const override {
    if (offset > size() || length > size() - offset) return 0;
    const auto record = survey_.records.find(offset);
    if (offsets_ != nullptr && record != survey_.records.end() && record->second.length == length) {
      (*offsets_)[buffer] = offset;
      if (!record->second.is_needed) return length;
    }
    survey_.file->read(offset, std::span(static_cast<std::byte*>(buffer), length));
    return length;
  }

 private:
  Survey survey_;
  Offsets* offsets_;
};

/// Appends the arguments, as the schema's next parameters take them.
void push_arguments(const Objects& arguments, const c10::FunctionSchema& schema, jit::Stack& stack) {
  for (const Object& argument : arguments) {
    const bool is_declared = stack.size() < schema.arguments().size();
    stack.push_back(is_declared ? typed(native(argument), schema.arguments()[stack.size()].type()) : native(argument));
  }
}

Objects call(const jit::Operator& kernel, const Objects& arguments) {
  jit::Stack stack;
  push_arguments(arguments, kernel.schema(), stack);
  // All but one of the operators with a variable number of arguments are told it.
  if (kernel.schema().is_vararg() && kernel.schema().name() != "prim::tolist")
    stack.emplace_back(static_cast<std::int64_t>(stack.size()));
  kernel.getOperation()(stack);
  return objects_of(stack);
}

class Libtorch final : public Torch {
 public:
  std::string release() const override { return c10::str(TORCH_VERSION_MAJOR, ".", TORCH_VERSION_MINOR); }

  Memory memory(const Handle& handle) override {
    const at::Tensor& tensor = native(handle).toTensor();
    return {static_cast<std::int64_t>(tensor.scalar_type()),
            c10::toString(tensor.scalar_type()),
            tensor.sizes().vec(),
            tensor.strides().vec(),
            tensor.storage_offset(),
            static_cast<char*>(tensor.storage().mutable_data()),
            tensor.storage().nbytes(),
            tensor.is_conj() || tensor.is_neg()};
  }

  Handle container(Handle::Kind kind, const Objects& objects) override {
    std::vector<IValue> items;
    for (const Object& object : objects) items.push_back(native(object));
    if (kind == Handle::Kind::tuple) return {kind, IValue(c10::ivalue::Tuple::create(std::move(items)))};
    if (kind == Handle::Kind::list) {
      c10::impl::GenericList list(c10::AnyType::get());
      for (IValue& item : items) list.push_back(std::move(item));
      return {kind, IValue(list)};
    }
    c10::impl::GenericDict dict(c10::AnyType::get(), c10::AnyType::get());
    for (std::size_t at = 0; at + 1 < items.size(); at += 2) dict.insert_or_assign(items[at], items[at + 1]);
    return {kind, IValue(dict)};
  }

  Objects items(const Handle& container) override {
    const IValue& value = native(container);
    if (value.isTuple()) return objects_of(value.toTupleRef().elements());
    if (value.isEnum()) return {value.toEnumHolder()->name(), object_of(value.toEnumHolder()->value())};
    if (!value.isGenericDict()) return objects_of(value.toListRef());
    Objects items;
    for (const auto& entry : value.toGenericDict())
      items.insert(items.end(), {object_of(entry.key()), object_of(entry.value())});
    return items;
  }

  std::string class_of(const Handle& object) override {
    const IValue& value = native(object);
    return value.isObject() ? value.toObjectRef().type()->name()->qualifiedName() : value.tagKind();
  }

  std::int64_t address_of(const Handle& object) override {
    return reinterpret_cast<std::intptr_t>(&native(object).toObjectRef());
  }

  std::vector<std::string> attribute_names(const Handle& object) override {
    std::vector<std::string> names;
    for (const auto& attribute : native(object).toObjectRef().type()->getAttributes())
      names.push_back(attribute.getName());
    return names;
  }

  Object attribute(const Handle& object, const std::string& name) override {
    return object_of(native(object).toObjectRef().getAttr(name));
  }

  std::vector<std::string> method_names(const Handle& object) override {
    std::vector<std::string> names;
    for (const jit::Function* method : native(object).toObjectRef().type()->methods()) names.push_back(method->name());
    return names;
  }

  Object call_method(const Handle& object, const std::string& name, const Objects& arguments) override {
    jit::Function& method = native(object).toObjectRef().type()->getMethod(name);
    jit::Stack stack{native(object)};
    push_arguments(arguments, method.getSchema(), stack);
    method.run(stack);
    return object_of(stack.at(0));
  }

  std::vector<Overload> overloads(const std::string& name) override {
    std::vector<Overload> found;
    for (const auto& kernel : jit::getAllOperatorsFor(c10::Symbol::fromQualString(name))) {
      if (!kernel->hasOperation()) continue;
      const c10::FunctionSchema& schema = kernel->schema();
      found.push_back({schema.overload_name(), parameters_of(schema), schema.is_vararg(),
                       schema.is_varret() ? std::nullopt : std::optional(schema.returns().size()),
                       [kernel](const Objects& arguments) { return call(*kernel, arguments); }});
    }
    return found;
  }

  void declare(const std::string& schema) override {
    const auto refuse = [name = schema.substr(0, schema.find_first_of(".("))](jit::Stack&) {
      throw std::runtime_error("libtorch has no kernel for " + name);
    };
    jit::registerOperator(jit::Operator(schema, jit::Operation(refuse), c10::AliasAnalysisKind::CONSERVATIVE));
  }

  void load_library(const std::string& path) override {
    if (::dlopen(path.c_str(), RTLD_LAZY) == nullptr) throw std::runtime_error(::dlerror());
  }

  void load_torchvision() override {
    namespace fs = std::filesystem;
    Dl_info libtorch{};
    ::dladdr(reinterpret_cast<void*>(&c10::typeKindToString), &libtorch);
    // libtorch lies in PREFIX/lib, as conda has it, or in site-packages/torch/lib.
    const fs::path folder = fs::canonical(libtorch.dli_fname).parent_path();
    std::vector<fs::path> sites{folder / "../.."};
    for (const fs::path& entry : fs::directory_iterator(folder)) {
      if (entry.filename().string().starts_with("python3")) sites.push_back(entry / "site-packages");
    }
    for (const fs::path& site : sites) {
      if (::dlopen((site / "torchvision/_C.so").c_str(), RTLD_LAZY) != nullptr) return;
    }
  }

  Handle load(const Survey& survey, Purpose purpose) override {
    offsets_.clear();
    module_.reset();
    const c10::Device cpu(c10::kCPU);
    const auto reader = std::make_shared<Reader>(survey, purpose == Purpose::reading ? &offsets_ : nullptr);
    module_ = Zip::begins(*survey.file) ? jit::load(reader, cpu) : jit::load(survey.file->path(), cpu);
    if (purpose == Purpose::running) module_->eval();
    return {Handle::Kind::module, IValue(module_->_ivalue())};
  }

  std::optional<std::uint64_t> offset_in_file(const char* storage) override {
    const auto found = offsets_.find(storage);
    return found == offsets_.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<Block> code(const std::string& name, Calls calls) override {
    jit::Function* function = module_->_ivalue()->compilation_unit()->find_function(name);
    if (function == nullptr) return std::nullopt;
    std::shared_ptr<jit::Graph> graph = jit::toGraphFunction(*function).graph();
    if (calls == Calls::inlined) jit::Inline(*(graph = graph->copy()));
    return listing(*graph->block());
  }

  std::vector<Parameter> parameters(const std::string& name) override {
    return parameters_of(module_->_ivalue()->compilation_unit()->get_function(name).getSchema());
  }

  std::map<std::int64_t, std::string> value_types(const std::string& name) override {
    ValuesByNumber values;
    gather_values(*graph_of(name).block(), values);
    std::map<std::int64_t, std::string> types;
    for (const auto& [number, value] : values) types[number] = value->type()->annotation_str();
    return types;
  }

  void inline_calls(const std::string& name) override { jit::Inline(graph_of(name)); }

  void patch(const std::string& name, const exchange::Plan& plan) override {
    Patcher(graph_of(name)).apply(plan, *graph_of(name).block());
  }

  void save(const std::string& path, const std::string& original) override { save_module(*module_, path, original); }

 private:
  jit::Graph& graph_of(const std::string& name) {
    return *jit::toGraphFunction(module_->_ivalue()->compilation_unit()->get_function(name)).graph();
  }

  Offsets offsets_;
  std::optional<jit::Module> module_;
};

}  // namespace
}  // namespace suture::libtorch

int main(int count, char** words) {
  const c10::NoGradGuard no_gradients;
  suture::libtorch::Libtorch torch;
  // Taking libtorch's registries apart would cost a tenth of a second.
  std::_Exit(static_cast<int>(serve(torch, {words + 1, words + count})));
}

#pragma once

#include <any>
#include <complex>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "formats/exchange/script_exchange.hpp"
#include "torchscript/helper/archive.hpp"

// All that is asked of PyTorch. libtorch answers in the program suture-torch, and the user's own torch in the Python
// package. Neither decides anything, so both give the same models.
namespace suture::libtorch {

/// A value that stays in PyTorch's hands.
struct Handle {
  /// A `foreign` object is one of a C++ class.
  enum class Kind : std::uint8_t {
    tensor,
    sparse,
    quantized,
    list,
    tuple,
    dict,
    enumeration,
    instance,
    module,
    foreign,
    other
  };

  Kind kind;
  std::any native;
};

/// A value of TorchScript. None comes first; a device is a string.
using Object = std::variant<std::monostate, bool, std::int64_t, double, std::complex<double>, std::string, Handle>;
using Objects = std::vector<Object>;

/// Where the elements of a dense tensor are. `offset` and `strides` count elements.
struct Memory {
  std::int64_t scalar_type;
  std::string dtype_name;
  Ints shape;
  Ints strides;
  std::int64_t offset;
  char* storage;
  std::uint64_t storage_length;
  /// Whether they are still to be conjugated or negated.
  bool is_lazy;
};

/// A type of TorchScript.
struct Annotation {
  /// As `c10::TypeKind` has it: `TensorType`.
  std::string kind;
  /// As Python spells it: `List[int]`. Of a class or a function, the qualified name.
  std::string text;
  /// What a container or an optional holds.
  std::vector<Annotation> items;
  /// Of a named tuple.
  std::vector<std::string> fields;
};

struct Parameter {
  std::string name;
  Annotation annotation;
  /// The default.
  std::optional<Object> fallback;
  /// The 2 of `int[2]`, or 0.
  int length = 0;
};

struct Overload {
  std::string name;
  std::vector<Parameter> parameters;
  bool takes_more = false;
  /// Nothing if it varies.
  std::optional<std::size_t> result_count;
  /// Takes a value of the right kind for every parameter. A number may stand for a tensor.
  std::function<Objects(const Objects&)> call;
};

struct Block;

/// A node of TorchScript. Values go by numbers, which are unique in a function.
struct Statement {
  std::string kind;
  /// Nothing unless it has a schema with a fixed number of results.
  std::optional<std::string> overload;
  Ints inputs;
  Ints outputs;
  /// The attribute, method or function that it names.
  std::string name;
  /// The qualified name of its first input's type, if that is a class or a function.
  std::string receiver;
  /// Of `prim::Constant`; None for a function.
  Object constant;
  /// Of `prim::TupleSlice`.
  Ints range;
  /// Of `prim::isinstance`.
  std::vector<Annotation> types;
  /// The graph of `prim::fork` is one too.
  std::vector<Block> blocks;
  /// As `source_in_stack` gives it.
  std::string source;
};

struct Block {
  Ints inputs;
  std::vector<Statement> statements;
  Ints outputs;
};

/// Whatever goes wrong in PyTorch is thrown as a std::exception with its message.
class Torch {
 public:
  virtual ~Torch() = default;

  /// Such as `2.13`.
  virtual std::string release() const = 0;

  virtual Memory memory(const Handle& tensor) = 0;
  /// A list, a tuple or a dict. The items of a dict are keys and values in turn.
  virtual Handle container(Handle::Kind kind, const Objects& items) = 0;
  /// The reverse. An enumeration gives its name and its value.
  virtual Objects items(const Handle& container) = 0;

  /// The qualified name of an object's class, or for any other value a word for its kind.
  virtual std::string class_of(const Handle& object) = 0;
  virtual std::int64_t address_of(const Handle& object) = 0;
  /// In any order.
  virtual std::vector<std::string> attribute_names(const Handle& object) = 0;
  virtual Object attribute(const Handle& object, const std::string& name) = 0;
  virtual std::vector<std::string> method_names(const Handle& object) = 0;
  virtual Object call_method(const Handle& object, const std::string& name, const Objects& arguments) = 0;

  /// Of an operator such as `aten::add`.
  virtual std::vector<Overload> overloads(const std::string& name) = 0;
  /// Adds an operator without a kernel.
  virtual void declare(const std::string& schema) = 0;
  /// Adds the operators of a shared library.
  virtual void load_library(const std::string& path) = 0;
  /// Adds torchvision's operators, if it is installed beside PyTorch.
  virtual void load_torchvision() = 0;

  /// A module for `running` is in evaluation mode. One for `reading` may have weights that hold anything, provided that
  /// `offset_in_file` knows their storage. One for `saving` is as the file has it.
  enum class Purpose : std::uint8_t { reading, running, saving };
  /// Loads onto the CPU. The functions below are about the module that was loaded last.
  virtual Handle load(const Survey& survey, Purpose purpose) = 0;
  /// Of a storage that is one of the survey's records, in a module for `reading`.
  virtual std::optional<std::uint64_t> offset_in_file(const char* storage) = 0;

  enum class Calls : std::uint8_t { kept, inlined };
  /// The code of a function or a method, by its qualified name; nothing if it is written in C++.
  virtual std::optional<Block> code(const std::string& function, Calls calls) = 0;
  virtual std::vector<Parameter> parameters(const std::string& function) = 0;
  /// Of each value of a function, by its number, as `Annotation::text` has it.
  virtual std::map<std::int64_t, std::string> value_types(const std::string& function) = 0;

  // These change the function itself.
  virtual void inline_calls(const std::string& function) = 0;
  /// Throws an Error of usage if the plan's code does not compile, or gives a value of the wrong type.
  virtual void patch(const std::string& function, const exchange::Plan& plan) = 0;
  /// With the extra files and the traced inputs of the `original`.
  virtual void save(const std::string& path, const std::string& original) = 0;
};

}  // namespace suture::libtorch

#include "torchscript/helper/archive.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "formats/containers/saved_tensors.hpp"
#include "formats/placeholders/pytorch_origin.hpp"
#include "support/fail.hpp"

namespace suture {

extern const std::string_view torch_schemas;

namespace libtorch {
namespace {

constexpr auto npos = std::string_view::npos;

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

bool is_name_character(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

std::string_view take_name(std::string_view& text) {
  const std::string_view name(text.begin(), std::ranges::find_if_not(text, is_name_character));
  text.remove_prefix(name.size());
  return name;
}

/// Finds calls such as `a, b = ops.mylib.halves(x)`.
void find_custom_operators(std::string_view code, std::map<std::string, std::size_t>& found) {
  constexpr std::string_view opening = "ops.";
  while (!code.empty()) {
    const std::string_view line = take_line(code);
    for (std::size_t at = line.find(opening, 1); at != npos; at = line.find(opening, at + 1)) {
      if (is_name_character(line[at - 1]) || line[at - 1] == '.') continue;
      std::string_view rest = line.substr(at + opening.size());
      const std::string_view space = take_name(rest);
      if (!rest.starts_with('.') || space.empty() || space == "aten" || space == "prim") continue;
      rest.remove_prefix(1);
      const std::string_view name = take_name(rest);
      if (!rest.starts_with('(') || name.empty()) continue;
      const std::string_view before = line.substr(0, at);
      const bool is_unpacked =
          before.ends_with(" = ") && !before.ends_with(", = ") && before.find_first_of("([") == npos;
      std::size_t& count = found[fmt::format("{}::{}", space, name)];
      count = std::max<std::size_t>(count, is_unpacked ? std::ranges::count(before, ',') + 1 : 1);
    }
  }
}

/// TorchScript wraps lists and dicts in a call that restores their static type.
const Pickled* unwrapped(const Pickled* object) {
  const bool is_wrapped = object->text.starts_with("torch.jit._pickle.") && object->arguments != nullptr &&
                          !object->arguments->items.empty();
  return is_wrapped ? object->arguments->items.front() : object;
}

/// `budget` bounds the work, since a pickle's objects may be shared and may form cycles.
Example example_of(const Pickled& wrapped, int depth, std::size_t& budget) {
  if (depth > 64 || budget-- == 0) fail(Status::file, "its recorded inputs are damaged. Trace the model again.");
  const Pickled& object = *unwrapped(&wrapped);
  Example example;
  if (const PickledTensor tensor(object);
      tensor.dtype && std::ranges::all_of(tensor.shape, [](auto size) { return size >= 0; })) {
    example.type = Type::tensor(*tensor.dtype, Shape(tensor.shape.begin(), tensor.shape.end()));
  }
  const bool is_dict = object.kind == Pickled::Kind::dict;
  for (std::size_t at = is_dict ? 1 : 0; at < object.items.size(); at += is_dict ? 2 : 1) {
    if (is_dict) example.keys.emplace_back(object.items[at - 1]->text);
    example.items.push_back(example_of(*object.items[at], depth + 1, budget));
  }
  return example;
}

std::vector<Example> recorded_inputs(const Zip& zip) {
  if (!zip.contains("traced_inputs.pkl")) return {};
  const Pickle pickle(zip.read("traced_inputs.pkl"), zip.path());
  std::size_t budget = 1'000'000;
  Example methods = example_of(pickle.root(), 0, budget);
  const auto forward = std::ranges::find(methods.keys, "forward");
  if (forward == methods.keys.end()) return {};
  return std::move(methods.items.at(forward - methods.keys.begin()).items);
}

bool mentions(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.find(word) != npos; });
}

}  // namespace

Survey survey(const std::string& path) {
  Survey found{.file = File::open(path)};
  // Only libtorch reads a flatbuffer.
  if (!Zip::begins(*found.file)) return found;
  const Zip zip(found.file);
  // libtorch would read past the end of a short one.
  for (const char* name : {"data", "constants"}) require_whole_storages(zip, name);
  found.examples = recorded_inputs(zip);

  bool loading_computes = zip.contains("byteorder") && zip.read("byteorder") != "little";
  std::vector<std::string> storages;
  for (const std::string& name : zip.names()) {
    if (name.starts_with("code/") && name.ends_with(".py")) {
      const std::string code = zip.read(name);
      find_custom_operators(code, found.custom_operators);
      loading_computes |= mentions(code, {"__setstate__"});
    } else if (name == "data.pkl" || name == "constants.pkl") {
      loading_computes |=
          mentions(zip.read(name), {"_rebuild_qtensor", "_rebuild_sparse", "_rebuild_nested", "torch.classes"});
    } else if (name.starts_with("data/") || name.starts_with("constants/")) {
      storages.push_back(name);
    }
  }
  if (loading_computes) return found;
  for (const std::string& name : storages) {
    const FileRange range = zip.range(name);
    // The compiler compares constants in order to pool them.
    if (range.file == found.file && range.length > 0)
      found.records[range.offset] = {name, range.length, name.starts_with("constants/")};
  }
  return found;
}

std::vector<std::string> schemas_of(const std::string& name, std::size_t result_count) {
  std::vector<std::string> schemas;
  for (std::string_view rest = torch_schemas; !rest.empty();) {
    const std::string_view schema = take_line(rest);
    if (schema.substr(0, schema.find_first_of(".(")) == name) schemas.emplace_back(schema);
  }
  if (schemas.empty()) {
    schemas.push_back(
        fmt::format("{}(...) -> ({})", name, fmt::join(std::vector<std::string_view>(result_count, "Tensor"), ", ")));
  }
  return schemas;
}

std::string source_in_stack(std::string_view stack) {
  while (!stack.empty()) {
    const std::string_view frame = take_line(stack);
    const std::size_t close = frame.rfind("): ");
    const std::size_t open = frame.rfind('(', close);
    if (close == npos || open == npos || is_pytorch_source(frame.substr(0, open))) continue;
    return source_line(frame.substr(0, open), frame.substr(open + 1, close - open - 1));
  }
  return "";
}

}  // namespace libtorch
}  // namespace suture

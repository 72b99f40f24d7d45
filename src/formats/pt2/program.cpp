// Reads an ExportedProgram: its weights, inputs and outputs here, and its nodes in a Scope.

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "formats/placeholders/unknown_writers.hpp"
#include "formats/pt2/archive.hpp"
#include "formats/pt2/scope.hpp"
#include "formats/pt2/size_guards.hpp"
#include "formats/read.hpp"
#include "ir/example_sizes.hpp"
#include "support/fail.hpp"

namespace suture {
namespace pt2 {
namespace {

constexpr int max_output_nesting = 64;

/// The keys of a dict or the fields of a named tuple in a pytree; none for a plain tuple or list.
std::vector<std::string> keys_of(const Json& tree, const Json& module) {
  std::vector<std::string> keys;
  const std::string_view context = text_or_empty(tree, "context");
  const auto tuples = module.find("treespec_namedtuple_fields");
  const bool is_named_tuple = tuples != module.end() && tuples->contains(context);
  limit_json(context);
  const Json parsed = Json::parse(context, nullptr, false);
  const Json& listed = is_named_tuple ? tuples->at(context).at("field_names") : parsed;
  if (!listed.is_array()) return keys;
  for (const Json& key : listed) {
    if (key.is_string()) keys.push_back(text(key));
  }
  return keys;
}

/// Adds a name for each leaf of a pytree: the path from its first key on, or nothing if only positions lead to it.
void name_leaves(const Json& tree, const Json& module, const std::string& path, std::vector<std::string>& names,
                 int depth = 0) {
  if (depth > max_output_nesting) throw Malformed("its outputs are nested too deeply");
  if (tree.at("type").is_null()) return names.push_back(path);
  const Json& children = tree.at("children_spec");
  const std::vector<std::string> keys = keys_of(tree, module);
  for (std::size_t index = 0; index < children.size(); ++index) {
    const bool has_key = keys.size() == children.size();
    const std::string step = has_key ? keys[index] : std::to_string(index);
    const std::string inner = !path.empty() ? fmt::format("{}_{}", path, step) : has_key ? step : "";
    name_leaves(children.at(index), module, inner, names, depth + 1);
  }
}

class ProgramReader {
 public:
  ProgramReader(const std::string& path, Report& report)
      : archive_(path),
        module_(archive_.program().at("graph_module")),
        report_(report),
        scope_(module_.at("graph"), *model_.graph) {}

  Model read() && {
    const Json& specs = module_.at("signature").at("input_specs");
    const Json& inputs = module_.at("graph").at("inputs");
    for (std::size_t index = 0; index < inputs.size(); ++index) add_input(Union(specs.at(index)), inputs.at(index));
    add_size_guards(scope_, archive_.program());
    scope_.add_nodes();
    add_outputs();
    drop_bounds_of_masked_select(*model_.graph);
    require_only_parts_of_subclasses();
    mark_unknown_writers(*model_.graph);
    model_.graph->name = "main";
    model_.annotations.metadata.emplace_back("suture.training", "1");
    return std::move(model_);
  }

 private:
  void add_input(const Union& spec, const Json& argument) {
    if (spec.tag == "user_input") {
      add_user_input(argument);
    } else if (spec.tag == "parameter" || spec.tag == "buffer" || spec.tag == "tensor_constant") {
      scope_.bind(argument, weight(text(spec.value.at(fmt::format("{}_name", spec.tag)))));
    } else if (spec.tag == "custom_obj") {
      Node& object = scope_.writer().node("prim::CustomObject", std::nullopt, {});
      object.set_attribute("class", text(spec.value.at("arg").at("class_fqn")));
      scope_.bind(argument, object.output());
    } else if (spec.tag != "constant_input") {
      scope_.bind(argument, scope_.writer().none());
    } else if (const Union fixed(spec.value.at("value")); fixed.tag != "as_none" && fixed.value.is_primitive()) {
      report_.note(fmt::format("torch.export fixed the argument {} at {}, so it is not an input.",
                               text(spec.value.at("name")), fixed.value.dump()));
    }
  }

  void add_user_input(const Json& argument) {
    static const std::map<std::string_view, DType> numbers{
        {"as_sym_int", DType::int64}, {"as_sym_float", DType::float64}, {"as_sym_bool", DType::boolean}};
    const Union given(argument);
    if (given.tag == "as_tensor") {
      const Json& meta = scope_.tensor_meta(argument);
      Shape shape;
      for (const Json& size : meta.at("sizes")) note_example(shape.emplace_back(dimension(size)), size);
      scope_.bind(argument, model_.graph->add_input(text(given.value.at("name")),
                                                    Type::tensor(dtype_of(meta), std::move(shape))));
    } else if (numbers.contains(given.tag) && given.value.contains("as_name")) {
      Value& input =
          model_.graph->add_input(text(given.value.at("as_name")), Type::tensor(numbers.at(given.tag), Shape{}));
      scope_.bind(argument, scope_.writer().node("aten::item", "", {&input}).output());
    }
  }

  void note_example(Dim dim, const Json& size) {
    const Json::json_pointer hint("/as_expr/hint/as_int");
    if (size.contains(hint)) add_example_size(model_, dim, integer(size.at(hint)));
  }

  /// A weight of a tensor subclass is a dict of the tensors that it wraps, which the program looks up.
  Value& subclass(const std::string& name, const std::map<std::string, Tensor>& parts) {
    PlaceholderWriter write = scope_.writer();
    Values entries;
    for (const auto& [key, tensor] : parts) {
      entries.push_back(&write.string(key));
      entries.push_back(&model_.graph->add_initializer(fmt::format("{}.{}", name, key), tensor));
    }
    return write.node("prim::DictConstruct", std::nullopt, std::move(entries)).output();
  }

  void require_only_parts_of_subclasses() const {
    const auto looks_up = [](const Use& use) { return use.user->is("aten::__getitem__"); };
    for (const auto& [name, value] : weights_) {
      if (value->producer() == nullptr || std::ranges::all_of(value->uses(), looks_up)) continue;
      fail(Status::file,
           "the weight {:?} is of a tensor subclass whose operators are Python code, and pickles are never run. Pass "
           "the model itself to suture.export.",
           name);
    }
  }

  /// All the names of a tied weight share one initializer.
  Value& weight(const std::string& name) {
    Value*& known = weights_[name];
    if (known != nullptr) return *known;
    if (const auto parts = archive_.wrapped(name); !parts.empty()) return *(known = &subclass(name, parts));
    Tensor tensor = archive_.weight(name);
    const std::optional<FileRange> range = tensor.file_range();
    Values& neighbours = by_offset_[range ? range->offset : 0];
    const auto tied =
        std::ranges::find_if(neighbours, [&](const Value* other) { return other->initializer()->is_tied_to(tensor); });
    if (tied != neighbours.end()) return *(known = *tied);
    // A literal in the code has no name, and is never state.
    const bool is_literal = name.find("lifted_tensor_") != std::string::npos;
    known = neighbours.emplace_back(&model_.graph->add_initializer(is_literal ? "" : name, tensor));
    if (const auto storage = archive_.storage(name); storage && tensor.element_count() > 0)
      record_storage(*known, {storage->number, storage->offset, range || tensor.element_count() == 1});
    return *known;
  }

  std::vector<std::string> leaf_names() const {
    std::vector<std::string> names;
    const Json& calls = module_.at("module_call_graph");
    if (calls.empty() || !calls.front().contains("signature") || calls.front().at("signature").is_null()) return names;
    name_leaves(parse_json(text(calls.front().at("signature").at("out_spec"))).at(1), module_, "", names);
    return names;
  }

  void add_outputs() {
    const Json& specs = module_.at("signature").at("output_specs");
    const Json& outputs = module_.at("graph").at("outputs");
    const std::vector<std::string> names = leaf_names();
    std::vector<std::pair<Value*, Value*>> writes;
    std::size_t leaf = 0;
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const Union spec(specs.at(index));
      const Json& output = outputs.at(index);
      if (spec.tag == "buffer_mutation" || spec.tag == "parameter_mutation") {
        Value& target = weight(text(spec.value.at(spec.tag == "buffer_mutation" ? "buffer_name" : "parameter_name")));
        writes.emplace_back(&target, &snapshot(scope_.value(output)));
      } else if (spec.tag == "user_input_mutation") {
        report_.note(fmt::format("The model writes to its input {}. In ONNX the write shows only in the outputs.",
                                 text(spec.value.at("user_input_name"))));
      } else if (spec.tag != "token") {
        const std::string name = leaf < names.size() ? names[leaf] : "";
        ++leaf;
        if (!output.contains("as_none") && !output.contains("as_string"))
          model_.graph->add_output(scope_.value(output), name);
      }
    }
    name_outputs();
    if (!writes.empty()) write_buffers(writes);
  }

  void name_outputs() {
    Graph& graph = *model_.graph;
    std::map<std::string, int> uses;
    for (const Value* input : graph.inputs()) ++uses[input->name];
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
      std::string& name = graph.output_slot(index).name;
      if (name.empty() || uses[name]++ > 0)
        name = graph.outputs().size() == 1 ? "output" : fmt::format("output_{}", index);
    }
  }

  /// In a functional program a value may be a view of a buffer as it was, and must not see the write to it.
  Value& snapshot(Value& value) { return scope_.writer().node("aten::clone", "", {&value}).output(); }

  void write_buffers(const std::vector<std::pair<Value*, Value*>>& writes) {
    Graph& graph = *model_.graph;
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
      if (Value& output = *graph.outputs()[index]; output.type.is_tensor()) graph.set_output(index, snapshot(output));
    }
    for (const auto& [buffer, value] : writes) scope_.writer().node("aten::copy_", "", {buffer, value});
  }

  Archive archive_;
  const Json& module_;
  Report& report_;
  Model model_;
  Scope scope_;
  std::map<std::string, Value*> weights_;
  std::map<std::uint64_t, Values> by_offset_;
};

}  // namespace
}  // namespace pt2

Model read_exported_program(const std::string& path, Report& report) {
  std::string fault;
  try {
    return pt2::ProgramReader(path, report).read();
  } catch (const pt2::Malformed& error) {
    fault = error.what();
  } catch (const pt2::Json::parse_error& error) {
    fault = fmt::format("its JSON breaks off at byte {}", error.byte);
  } catch (const pt2::Json::exception& error) {
    const std::string_view message = error.what();
    fault = fmt::format("its JSON is not as expected ({:.100})", message.substr(message.find(' ') + 1));
  }
  fail(Status::file, "{} is damaged, or from a PyTorch after 2.13: {}. Fetch or export it again.", path, fault);
}

}  // namespace suture

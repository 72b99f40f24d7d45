// Lowering one operator: resolves its overload, makes it pure, and applies the rules.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "passes/lower/aten/squeeze.hpp"
#include "passes/lower/functionalize.hpp"
#include "passes/lower/results.hpp"
#include "passes/lower/strides.hpp"
#include "passes/lower/training_mode.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/builder/torch_call.hpp"

namespace suture::lowering {
namespace {

using Family = Signature::Family;

/// In-place operators that change how a tensor is viewed, and not its elements.
const std::set<std::string_view> view_changers{"as_strided_", "detach_", "squeeze_",   "swapaxes_",
                                               "swapdims_",   "t_",      "transpose_", "unsqueeze_"};

const std::set<std::string_view> about_strides{"aten::storage_offset", "aten::stride", "aten::sym_storage_offset",
                                               "aten::sym_stride"};

/// The TorchScript exporter writes a Python number as a 0-d Constant of one of three dtypes.
bool is_written_number(const Value* input) {
  const Tensor* constant = input != nullptr && input->producer() != nullptr ? input->constant() : nullptr;
  return constant != nullptr && constant->shape().empty() &&
         (constant->dtype() == DType::float64 || constant->dtype() == DType::int64 ||
          constant->dtype() == DType::boolean);
}

Call bind(const Node& node, Vals arguments) {
  const Signature& signature = node.signature();
  std::optional<Call> call;
  if (signature.family == Family::open) arguments.resize(std::max(arguments.size(), signature.inputs.size()));
  for (std::size_t index = 0; index < std::min(arguments.size(), signature.inputs.size()); ++index) {
    if (node.input(index) == nullptr) arguments[index] = default_argument(signature.inputs[index]);
  }
  if (signature.family == Family::torch) {
    call = bind_arguments(signature, arguments);
  } else if (torch_overloads(signature.name).empty()) {
    call = {.signature = &signature, .arguments = arguments, .output_count = node.outputs().size()};
    for (const Attribute& attribute : node.attributes)
      call->keywords.push_back({attribute.name, attribute_as_val(attribute.value, nullptr)});
  } else {
    for (std::size_t index = 0; index < arguments.size(); ++index) {
      if (is_written_number(node.input(index))) arguments[index] = arguments[index].as_number();
    }
  }
  if (!call) call = resolve_overload(signature.name, arguments, {}, node.outputs().size());
  if (!call) decline(fmt::format("no overload takes the arguments ({})", fmt::join(arguments, ", ")));
  return std::move(*call);
}

/// Tells the rules how many items the model expects of a list, and what types the file records.
void add_expectations(const Node& node, Call& call) {
  const Node* described = &node;
  if (node.outputs().size() == 1) {
    for (const Use& use : node.output().uses()) {
      if (use.user->is("prim::ListUnpack") && &use.user->graph() == &node.graph()) described = use.user;
    }
  }
  const bool gives_list = call.signature->outputs.size() == 1 && call.signature->outputs[0].is_list;
  if (gives_list && (described != &node || node.outputs().size() > 1))
    call.unpacked_count = described->outputs().size();
  if (node.signature().family != Family::torch) return;
  const bool any_is_known =
      std::ranges::any_of(described->outputs(), [](const Value* each) { return each->type.is_ranked(); });
  for (const Value* output : any_is_known ? described->outputs() : std::span<Value* const>())
    call.declared.push_back(output->type);
}

/// A second opinion on every lowering, where the file gives one.
void check_declared(const Call& call, const Vals& results) {
  const Vals flat = results.size() == 1 && results[0].is_list() ? results[0].elements() : results;
  for (std::size_t index = 0; index < std::min(flat.size(), call.declared.size()); ++index) {
    Type declared = call.declared[index];
    const Val result = flat[index];
    if (!result.is_tensor() || result.is_sequence() || !declared.is_ranked()) continue;
    if (!result.has_rank() && !result.is_complex() && result.producer() != nullptr) {
      std::ranges::generate(result.value().type.shape.emplace(declared.shape->size()), Dim::fresh);
    }
    if (contradicts(result.type(), declared))
      decline(fmt::format("its rule gives {}, but the file records {}", result, declared));
  }
}

/// `aten::add` for `aten::add_`, and `aten::__or__` for `aten::__ior__`.
std::string pure_name(const Signature& signature) {
  const std::string& name = signature.op_type;
  if (name.starts_with("__i") && name.ends_with("__")) return fmt::format("{}::__{}", signature.domain, name.substr(3));
  return name.ends_with('_') && !name.ends_with("__") ? signature.name.substr(0, signature.name.size() - 1)
                                                      : signature.name;
}

/// The call that gives what `call` would write, or `call` itself if there are rules for that.
Call pure_twin(const Call& call, const RuleSet& rules) {
  const Signature& signature = *call.signature;
  const std::string name = pure_name(signature);
  if (name != signature.name && !rules.rooted_at(signature.name).empty()) return call;
  Vals arguments;
  Keywords keywords;
  for (std::size_t index = 0; index < signature.inputs.size(); ++index) {
    const Parameter& parameter = signature.inputs[index];
    if (!parameter.keyword_only) {
      arguments.push_back(call[index]);
    } else if (!parameter.is_written) {
      keywords.push_back({parameter.name, call[index]});
    }
  }
  std::optional<Call> twin = resolve_overload(name, arguments, keywords);
  if (twin) return std::move(*twin);
  if (name == signature.name) decline("it has no form without `out`");
  return {.signature = &open_signature(name), .arguments = std::move(arguments), .keywords = std::move(keywords)};
}

class Operator {
 public:
  Operator(Walk& walk, const Node& node) : walk_(&walk), node_(&node), arguments_(walk.objects(node.inputs())) {
    Vals values;
    for (Object* argument : arguments_) {
      if (argument->kind == Object::Kind::optional)
        decline("whether an argument is None is known only at run time. Test it with `is None` before the call");
      values.push_back(read(walk.heap, *argument));
    }
    call_ = bind(node, std::move(values));
    add_expectations(node, call_);
    if (walk.may_be_training && call_.signature->family == Family::torch) choose_mode(call_, arguments_);
    walk.empty_state.correct_arguments(call_);
    if (call_.is("aten::squeeze")) mark_if_readers_ignore_batch(node, call_);
  }

  Objects run() {
    const Signature& signature = *call_.signature;
    if (about_strides.contains(signature.name)) return {&walk_->heap.add(strides_or_offset())};
    if (signature.op_type.starts_with("as_strided")) apply_to_storage();
    Objects written;
    for (std::size_t index = 0; index < std::min(arguments_.size(), signature.inputs.size()); ++index) {
      if (signature.inputs[index].is_written) written.push_back(arguments_[index]);
    }
    const bool writes_results = !signature.outputs.empty() && signature.outputs[0].is_written;
    if (call_.is("quantized::relu6") && call_["inplace"].is(1)) return run_in_place({arguments_.at(0)});
    if (signature.op_type == "requires_grad_") return written;
    if (view_changers.contains(signature.op_type)) return change_view();
    return writes_results ? run_in_place(written) : run_pure(written);
  }

 private:
  Placement placement() const {
    std::optional<Placement> found = placement_of(walk_->heap, *arguments_.at(0));
    if (!found) decline("it depends on the strides of a tensor whose layout is not known. Call it on `x.contiguous()`");
    return *std::move(found);
  }

  Val strides_or_offset() const {
    const Placement place = placement();
    if (call_.signature->op_type.ends_with("offset")) return place.offset + place.storage->storage_offset;
    return call_["dim"].is_none() ? Val(place.strides) : place.strides.at(call_[0].axis(call_["dim"].integer()));
  }

  /// The rules for `as_strided` index the elements of their argument, where PyTorch indexes its storage.
  void apply_to_storage() {
    const Placement place = placement();
    const Val whole = read(walk_->heap, *place.storage);
    const Val given = call_["storage_offset"];
    const Val offset = given.is_none() ? place.offset : given - place.storage->storage_offset;
    if (place.storage->storage_offset != 0 && !given.is_none() && !(offset >= 0).is(1))
      decline("it may read another weight in the same storage");
    call_.arguments[call_.signature->input_index("storage_offset").value()] = offset;
    if (call_.is("aten::as_strided_scatter")) {
      const Object& self = *arguments_[0];
      if (self.layout != Object::Layout::contiguous || !(call_[0].numel() == whole.numel()).is(1))
        decline("it writes to the storage of a part of a tensor. Call it on `x.contiguous().clone()`");
    } else {
      call_.arguments[0] = whole;
      arguments_[0] = place.storage;
    }
  }

  Vals lower(const Call& call) {
    Builder& builder = walk_->builder();
    Vals results = builder.lower(call);
    const Rule& rule = *builder.applied.back();
    if (call_.signature->domain != "prim" && call_.signature->domain != "python" &&
        !is_python_overload(*call_.signature)) {
      walk_->lowered[node_] = rule.name.empty() ? call_.signature->name : rule.name;
    }
    return results;
  }

  /// `written` are arguments that it updates on the side, such as running statistics.
  Objects run_pure(const Objects& written) {
    Vals results = lower(call_);
    if (node_->attribute("writes") != nullptr) decline("it may write in place, which no rule can express");
    check_declared(call_, results);
    walk_->empty_state.correct_results(*node_, call_, results);
    Objects made;
    for (const Val result : results)
      made.push_back(&result_object(walk_->heap, call_, arguments_, made.size(), result));
    if (made.size() == 1 && made[0]->has_known_items() && node_->outputs().size() > 1) made = made[0]->state.items;
    for (const Value* output : node_->outputs()) describe(*output, made);
    if (update_running_statistics(*walk_, call_, arguments_) || call_["training"].is(0) || call_["observer_on"].is(0))
      return made;
    for (Object* target : written) {
      if (target->has_known_items()) decline("it writes to each tensor of a list");
      if (target->kind != Object::Kind::tensor) continue;
      write(*walk_, *target,
            walk_->undecided(target->state.value.type(),
                             fmt::format("{} updates an argument that is read later", call_.signature->name)));
    }
    return made;
  }

  /// Hands the output's name to its replacement, and makes sure that there is one if it is needed.
  void describe(const Value& output, Objects& made) const {
    const bool is_missing = output.index() >= made.size() || (made[output.index()]->kind == Object::Kind::immutable &&
                                                              made[output.index()]->state.value.is_none());
    const Signature& signature = *call_.signature;
    const bool may_be_none = output.index() < signature.outputs.size() && signature.outputs[output.index()].optional;
    if (is_missing && !output.uses().empty() && !may_be_none && signature.domain != "python") {
      while (made.size() <= output.index()) made.push_back(&walk_->heap.add(Val()));
      made[output.index()] = &walk_->heap.add(
          walk_->undecided({}, fmt::format("the rule for {} does not give result {}", signature.name, output.index())));
    } else if (!is_missing && made[output.index()]->state.value.is_tensor() &&
               made[output.index()]->state.value.producer() != nullptr) {
      Value& built = *made[output.index()]->state.value.term()->value;
      if (built.name.empty()) built.name = output.name;
      if (built.type.kind == Type::Kind::unknown) built.type = output.type;
    }
  }

  Objects run_in_place(const Objects& written) {
    const Vals results = lower_or_keep(pure_twin(call_, *walk_->builder().context().lowerings), written);
    if (results.size() < written.size()) decline("its rule gives too few results");
    for (std::size_t index = 0; index < written.size(); ++index) {
      Object& target = *written[index];
      const Val old = read(walk_->heap, target);
      Val contents = results[index].is_tensor() && old.is_tensor() ? results[index].to(old.dtype()) : results[index];
      if (target.kind != Object::Kind::tensor) {
        // A trace does arithmetic on sizes in place.
        walk_->heap.set(target, {.value = contents});
        continue;
      }
      if (old.has_rank() && contents.is_tensor() && call_.signature->inputs[0].is_written)
        contents = with_shape_of(old, contents);
      if (target.view && contradicts(old.type(), contents.type())) decline("it resizes a view");
      write(*walk_, target, contents);
    }
    return written;
  }

  /// If the pure twin cannot be lowered, it is the placeholder that stays, so that the write is still made pure.
  Vals lower_or_keep(const Call& twin, const Objects& written) {
    try {
      return lower(twin);
    } catch (Declined& declined) {
      if (twin.signature == call_.signature) throw;
      Node& kept = build_placeholder(*twin.signature, twin.arguments, twin.keywords, written.size());
      walk_->blame(kept, twin.arguments, std::move(declined.reason));
      Vals results;
      for (Value* output : kept.outputs()) {
        output->type = written[results.size()]->state.value.type();
        output->type.contents.reset();
        results.push_back(Val::of(output));
      }
      return results;
    }
  }

  /// An in-place operator keeps the shape, though inference may not see that in its pure twin.
  static Val with_shape_of(Val old, Val contents) {
    if (contradicts(old.type(), contents.type())) decline("it resizes a tensor in place");
    return contents.assume_shape(old.sizes());
  }

  Objects change_view() {
    Object& self = walk_->object(node_->input(0));
    if (call_.is("aten::detach_")) return {&self};
    Call twin = pure_twin(call_, *walk_->builder().context().lowerings);
    twin.declared = call_.declared;
    Object& successor = result_object(walk_->heap, twin, arguments_, 0, lower(twin).front());
    State state = self.state;
    state.successor = &successor;
    walk_->heap.set(self, std::move(state));
    return {&successor};
  }

  Walk* walk_;
  const Node* node_;
  Objects arguments_;
  Call call_;
};

}  // namespace

Objects run_operator(Walk& walk, const Node& node) { return Operator(walk, node).run(); }

}  // namespace suture::lowering

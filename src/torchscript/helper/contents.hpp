#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "ir/placeholder.hpp"
#include "support/fail.hpp"
#include "torchscript/helper/script.hpp"

// A part of transcribe.cpp.
namespace suture::libtorch {

using Values = std::vector<Value*>;

/// What cannot be resolved while transcribing. It is found by transcribing until no more turns up. Objects go
/// by their addresses, and classes by their names.
struct Variables {
  std::set<std::pair<std::int64_t, std::string>> assigned;
  /// Attributes assigned through an object that is known only at run time.
  std::set<std::pair<std::string, std::string>> assigned_in_class;
  /// Objects that go where they cannot be followed, such as into a list, and so must hold all their attributes.
  std::set<std::int64_t> escaped;

  std::size_t size() const { return assigned.size() + assigned_in_class.size() + escaped.size(); }
};

inline std::string dotted(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + "." + name;
}

inline Node& add(Node& position, std::string_view name, Values inputs, std::size_t output_count = 1) {
  return PlaceholderWriter(position).node(name, std::nullopt, std::move(inputs), output_count);
}

inline Value& get_attribute(Node& position, Value& object, const std::string& name) {
  Node& node = add(position, "prim::GetAttr", {&object});
  node.set_attribute("name", name);
  return node.output();
}

inline Node& set_attribute(Node& position, Value& object, const std::string& name, Value& value) {
  Node& node = add(position, "prim::SetAttr", {&object, &value}, 0);
  node.set_attribute("name", name);
  return node;
}

/// What the file holds besides code: constants, weights and the tree of modules. All of it goes before `start`.
class Contents {
 public:
  /// An object of the file: a module, or an instance of a scripted class.
  struct Instance {
    Handle object;
    std::int64_t address;
    std::string class_name;
    std::string path;
    Value* value;
    std::map<std::string, Value*> attributes;

    bool is_module() const { return object.kind == Handle::Kind::module; }
  };

  Contents(Script& script, Variables& variables, Node& start)
      : script_(script), torch_(script.torch()), kernels_(script.kernels()), variables_(variables), start_(start) {}

  /// `name` is given to tensors; a constant of the code has none.
  Value& constant(Node& position, const Object& value, const std::string& name = "") {
    PlaceholderWriter write(position);
    if (is_none(value)) return write.none();
    if (is_number(value)) return write.numbers(number_as_tensor(value));
    if (const auto* text = std::get_if<std::string>(&value)) return write.string(*text);
    const Handle& handle = handle_of(value);
    switch (handle.kind) {
      case Handle::Kind::tensor: return weight(handle, name);
      case Handle::Kind::sparse: return sparse(handle, name);
      case Handle::Kind::quantized: return quantized(handle, name);
      case Handle::Kind::list: return container(position, "prim::ListConstruct", torch_.items(handle), name);
      case Handle::Kind::tuple:
      case Handle::Kind::enumeration: return container(position, "prim::TupleConstruct", torch_.items(handle), name);
      case Handle::Kind::dict: return dict(position, torch_.items(handle), name);
      case Handle::Kind::instance:
      case Handle::Kind::module: return *instance(handle, name).value;
      case Handle::Kind::foreign: return packed(handle, name);
      case Handle::Kind::other: break;
    }
    fail(Status::model, "it holds a {}, which ONNX has no form for", torch_.class_of(handle));
  }

  Instance* instance_in(const Value* value) const {
    const auto found = by_value_.find(value);
    return found == by_value_.end() ? nullptr : found->second;
  }

  bool is_assigned(const Instance& owner, const std::string& name) const {
    return variables_.assigned.contains({owner.address, name}) ||
           variables_.assigned_in_class.contains({owner.class_name, name});
  }

  /// The value that an attribute has in the file, or in evaluation mode.
  Value& saved(Instance& owner, const std::string& name) {
    if (owner.attributes.contains(name)) return *owner.attributes[name];
    const bool is_mode = name == "training" && owner.is_module();
    reads_mode |= is_mode;
    const Object value = is_mode ? Object(false) : torch_.attribute(owner.object, name);
    Value& made = constant(start_, value, dotted(owner.path, name));
    // A call may change a container without assigning the attribute.
    if ((is_sequence(value) || is(Handle::Kind::dict, value)) && !is_assigned(owner, name))
      made.producer()->set_attribute("state", dotted(owner.path, name));
    return *(owner.attributes[name] = &made);
  }

  /// Finds the objects that escape, and removes those that are not needed.
  void finish() {
    const auto is_access = [](const Use& use) {
      return use.index == 0 && (use.user->is("prim::GetAttr") || use.user->is("prim::SetAttr"));
    };
    for (const Instance& owner : instances_) {
      if (!std::ranges::all_of(owner.value->uses(), is_access)) variables_.escaped.insert(owner.address);
      if (owner.value->uses().empty()) start_.graph().erase(*owner.value->producer());
    }
  }

  bool reads_mode = false;

 private:
  /// torchvision's detectors work out the strides of their backbone at the first call, and keep them only to save time.
  static bool is_cache(const Instance& owner) {
    return owner.class_name.starts_with("__torch__.torchvision.ops.poolers.") &&
           owner.class_name.ends_with(".MultiScaleRoIAlign");
  }

  Value& container(Node& position, std::string_view maker, const Objects& items, const std::string& name) {
    Values values;
    for (const Object& item : items) {
      values.push_back(&constant(position, item, name.empty() ? "" : dotted(name, std::to_string(values.size()))));
    }
    return add(position, maker, std::move(values)).output();
  }

  Value& dict(Node& position, const Objects& items, const std::string& name) {
    Values entries;
    for (std::size_t at = 0; at < items.size(); at += 2) {
      const auto* key = std::get_if<std::string>(&items[at]);
      const std::string label = key != nullptr ? *key : std::to_string(at / 2);
      entries.push_back(&constant(position, items[at]));
      entries.push_back(&constant(position, items[at + 1], name.empty() ? "" : dotted(name, label)));
    }
    return add(position, "prim::DictConstruct", std::move(entries)).output();
  }

  Instance& instance(const Handle& object, const std::string& path) {
    const std::int64_t address = torch_.address_of(object);
    if (const auto known = by_address_.find(address); known != by_address_.end()) return *known->second;
    Value& value = add(start_, "prim::CreateObject", {}).output();
    value.producer()->set_attribute("state", path);
    Instance& made = instances_.emplace_back(Instance{object, address, torch_.class_of(object), path, &value});
    by_address_[address] = by_value_[&value] = &made;
    std::vector<std::string> names = torch_.attribute_names(object);
    // Python does not learn their order.
    std::ranges::sort(names);
    for (const std::string& name : names) {
      if (!is_assigned(made, name) && !variables_.escaped.contains(address)) continue;
      Node& first = set_attribute(start_, value, name, saved(made, name));
      if (is_assigned(made, name) && !is_cache(made)) first.set_attribute("state", dotted(path, name));
    }
    return made;
  }

  Value& weight(const Object& tensor, const std::string& name) {
    const Memory memory = torch_.memory(handle_of(tensor));
    auto& [kept, value] = weights_[{memory.storage, memory.offset, memory.scalar_type, memory.shape, memory.strides}];
    if (value != nullptr && std::ranges::count(memory.shape, 0) == 0) return *value;
    kept = tensor;
    const auto stored = script_.stored(memory);
    value = stored ? &exchange::add_weight(start_, name, *stored)
                   : &exchange::add_weight(start_, name, kernels_.view(tensor));
    if (std::ranges::count(memory.shape, 0) > 0) return *value;
    const std::int64_t number = storages_.try_emplace(memory.storage, std::ssize(storages_)).first->second;
    exchange::set_storage(*value, {number, memory.offset, is_contiguous(memory)});
    return *value;
  }

  Value& sparse(const Handle& tensor, const std::string& name) {
    const Object coordinates = kernels_.call("aten::to_sparse", "", {tensor});
    const auto part = [&](const std::string& getter) {
      return &constant(start_, kernels_.call("aten::" + getter, "", {coordinates}), name.empty() ? "" : name + getter);
    };
    const Values inputs{part("_indices"), part("_values"), &constant(start_, kernels_.call("aten::size", "", {tensor})),
                        nullptr, &constant(start_, kernels_.call("prim::layout", "", {tensor}))};
    return PlaceholderWriter(start_).node("aten::sparse_coo_tensor", "indices_size", inputs).output();
  }

  Value& quantized(const Handle& tensor, const std::string& name) {
    const auto part = [&](const std::string& getter, const std::string& suffix = "") {
      return &constant(start_, kernels_.call("aten::" + getter, "", {tensor}), name.empty() ? "" : name + suffix);
    };
    constexpr std::int64_t per_tensor_affine = 0;
    PlaceholderWriter write(start_);
    if (std::get<std::int64_t>(kernels_.call("aten::qscheme", "", {tensor})) == per_tensor_affine) {
      const Values inputs{part("int_repr"), part("q_scale"), part("q_zero_point")};
      return write.node("aten::_make_per_tensor_quantized_tensor", "", inputs).output();
    }
    const Values inputs{part("int_repr"), part("q_per_channel_scales", "_scale"),
                        part("q_per_channel_zero_points", "_zero_point"), part("q_per_channel_axis")};
    return write.node("aten::_make_per_channel_quantized_tensor", "", inputs).output();
  }

  /// An object of a C++ class. Those that hold the weights of quantized layers become tuples.
  Value& packed(const Handle& object, const std::string& name) {
    const std::string type = torch_.class_of(object);
    const std::vector<std::string> methods = torch_.method_names(object);
    if (type.ends_with(".rnn.CellParamsBase"))
      return constant(start_, torch_.call_method(object, "__getstate__", {}), name);
    if (type.find(".quantized.") == std::string::npos || std::ranges::count(methods, "unpack") == 0) {
      Node& node = add(start_, "prim::CustomObject", {});
      node.set_attribute("class", type);
      return node.output();
    }
    const Object unpacked = torch_.call_method(object, "unpack", {});
    Objects parts = is_sequence(unpacked) ? torch_.items(handle_of(unpacked)) : Objects{unpacked};
    if (std::ranges::count(methods, "stride") > 0) {
      for (const char* method : {"stride", "padding", "dilation", "groups", "output_padding", "transpose"})
        parts.push_back(torch_.call_method(object, method, {}));
    }
    const std::size_t packing = name.find("_packed_");
    const std::string layer = packing == std::string::npos ? name + "." : name.substr(0, packing);
    Values items;
    for (const Object& part : parts)
      items.push_back(&constant(start_, part, name.empty() ? "" : layer + (items.empty() ? "weight" : "bias")));
    return add(start_, "prim::TupleConstruct", std::move(items)).output();
  }

  Script& script_;
  Torch& torch_;
  Kernels& kernels_;
  Variables& variables_;
  Node& start_;
  std::deque<Instance> instances_;
  std::unordered_map<std::int64_t, Instance*> by_address_;
  std::unordered_map<const Value*, Instance*> by_value_;
  /// Each tensor is kept, so that no other comes to lie at its address.
  std::map<std::tuple<const char*, std::int64_t, std::int64_t, Ints, Ints>, std::pair<Object, Value*>> weights_;
  std::unordered_map<const char*, std::int64_t> storages_;
};

}  // namespace suture::libtorch

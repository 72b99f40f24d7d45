// Constants, lists, tuples, dicts and instances. They dissolve during the walk, except that a list whose length
// depends on the input becomes an ONNX sequence.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "passes/lower/functionalize.hpp"
#include "rewrite/builder/list_limit.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::lowering {
namespace {

using Kind = Object::Kind;

/// One node, with the objects that it is given.
struct Site {
  Walk& walk;
  const Node& node;
  Objects arguments;

  Heap& heap() const { return walk.heap; }
  Object& self() const { return at(0); }
  Object& at(std::size_t index) const { return index < arguments.size() ? *arguments[index] : heap().add(Val()); }
  Val value(std::size_t index) const { return read(heap(), at(index)); }
  Objects give(Val result) const { return {&heap().add(result)}; }
  Objects give_list(Objects items) const { return {&heap().add_list(std::move(items))}; }

  const Objects& items(std::size_t index = 0) const {
    if (!at(index).has_known_items()) decline("the length of the list is known only at run time");
    return at(index).state.items;
  }

  /// Applies `edit` to the state of the first argument.
  template <class Edit>
  Objects change(Edit edit) const {
    State state = self().state;
    edit(state);
    require_list_within_limit(state.items.size());
    untrack_twins(self());
    heap().set(self(), std::move(state));
    return {&self()};
  }

  std::string attribute(std::string_view name) const { return node.attribute_or<std::string>(name, ""); }
};

std::int64_t position_in(const Objects& items, Val index) {
  const std::int64_t position = index.integer() + (index.integer() < 0 ? std::ssize(items) : 0);
  if (position < 0 || position >= std::ssize(items)) throw Raised{"list index out of range"};
  return position;
}

// Lists

/// The list as a sequence, whose elements may then share storage with the tensors put in it.
Val as_sequence(const Site& site, Object& list, Val like = {}) {
  if (list.has_known_items()) {
    for (Object* item : list.state.items) link(list, *item);
    if (!list.state.items.empty()) list.holds_numbers = list.state.items[0]->state.value.is_number();
  }
  return read_packed(site.heap(), list, like);
}

Object& list_item(const Site& site, Object& list, Val index) {
  if (list.has_known_items() && index.is_constant()) return *list.state.items[position_in(list.state.items, index)];
  const Val whole = read(site.heap(), list);
  if (whole.is_list() && std::ranges::all_of(whole.elements(), &Val::is_number))
    return site.heap().add(gather(whole, 0, index).as_number());
  const Val element = op("SequenceAt", {as_sequence(site, list), index});
  Object& item = site.heap().add(list.holds_numbers ? element.as_number() : element);
  link(list, item);
  return item;
}

/// At the end if `position` is None.
Objects insert(const Site& site, Val position, Object& item) {
  Object& list = site.self();
  if (list.has_known_items() && position.is_constant()) {
    const std::int64_t count = std::ssize(list.state.items);
    const std::int64_t index = position.value_or(count).integer();
    return site.change([&](State& state) {
      state.items.insert(state.items.begin() + std::clamp<std::int64_t>(index < 0 ? index + count : index, 0, count),
                         &item);
    });
  }
  const Val element = read(site.heap(), item);
  if (element.is_list() || element.is_sequence()) decline("ONNX has no lists of lists of run-time length");
  const Val longer = op("SequenceInsert", {as_sequence(site, list, element), element.as_tensor(), position});
  list.holds_numbers = element.is_number();
  link(list, item);
  return site.change([&](State& state) { state = {.value = longer}; });
}

Objects erase(const Site& site, Val position) {
  Object& list = site.self();
  Object& item = list_item(site, list, position);
  if (list.has_known_items() && position.is_constant()) {
    site.change([&](State& state) { state.items.erase(state.items.begin() + position_in(state.items, position)); });
  } else {
    site.change([&](State& state) { state = {.value = op("SequenceErase", {as_sequence(site, list), position})}; });
  }
  return {&item};
}

Objects extend(const Site& site) {
  if (site.self().has_known_items())
    return site.change([&](State& state) { std::ranges::copy(site.items(1), std::back_inserter(state.items)); });
  for (Object* item : Objects(site.items(1))) insert(site, {}, *item);
  return {&site.self()};
}

Objects copy(const Site& site) {
  Object& twin = site.heap().add_copy(site.self(), site.self().state);
  if (!twin.has_known_items()) link(twin, site.self());
  return {&twin};
}

Objects concatenate(const Site& site) { return extend({site.walk, site.node, {copy(site).front(), &site.at(1)}}); }

Objects repeat(const Site& site) {
  Objects repeated;
  for (std::int64_t count = site.value(1).integer(); count > 0 && !site.items().empty(); --count) {
    repeated.insert(repeated.end(), site.items().begin(), site.items().end());
    require_list_within_limit(repeated.size());
  }
  return site.give_list(std::move(repeated));
}

Objects slice_list(const Site& site) {
  const Objects& items = site.items();
  const std::int64_t count = std::ssize(items);
  const std::int64_t step = site.value(3).value_or(1).integer();
  const std::int64_t lowest = step > 0 ? 0 : -1;
  const auto bound = [&](Val given, bool is_low_end) {
    if (given.is_none()) return is_low_end ? lowest : count + lowest;
    return std::clamp(given.integer() + (given.integer() < 0 ? count : 0), lowest, count + lowest);
  };
  if (step == 0) throw Raised{"slice step cannot be zero"};
  Objects part;
  const std::int64_t stop = bound(site.value(2), step < 0);
  for (std::int64_t at = bound(site.value(1), step > 0); step > 0 ? at < stop : at > stop;
       at += std::clamp(step, -count, count))
    part.push_back(items[at]);
  return site.give_list(std::move(part));
}

Objects unpack(const Site& site) {
  const std::size_t count = site.node.outputs().size();
  if (site.self().has_known_items()) {
    if (site.items().size() != count)
      decline(fmt::format("it unpacks {} items from a list of {}", count, site.items().size()));
    return site.items();
  }
  if (site.self().kind != Kind::list) decline("what it unpacks is not known");
  Objects items;
  for (std::size_t index = 0; index < count; ++index) items.push_back(&list_item(site, site.self(), index));
  return items;
}

// Dicts and instances

std::optional<std::size_t> find_key(const State& dict, Val key) {
  if (!dict.value.is_none()) decline("what the dict holds is not known");
  if (!key.is_constant() || key.is_tensor()) decline("a key of the dict is known only at run time");
  const auto found = std::ranges::find_if(dict.keys, [&](Val each) { return each.is_same(key); });
  return found == dict.keys.end() ? std::nullopt : std::optional(found - dict.keys.begin());
}

void put(State& dict, Val key, Object& value) {
  if (const auto index = find_key(dict, key)) {
    dict.items[*index] = &value;
  } else {
    dict.keys.push_back(key);
    dict.items.push_back(&value);
  }
}

Objects look_up(const Site& site, Val key) {
  if (site.self().kind != Kind::dict) decline("what it reads from is not known");
  const auto index = find_key(site.self().state, key);
  if (!index) throw Raised{fmt::format("KeyError: {}", key)};
  return {site.self().state.items[*index]};
}

Objects construct_dict(const Site& site) {
  State state;
  for (std::size_t index = 0; index + 1 < site.arguments.size(); index += 2)
    put(state, site.value(index), site.at(index + 1));
  return {&site.heap().add({.kind = Kind::dict, .state = std::move(state)})};
}

Objects dict_from(const Site& site) {
  if (site.arguments.empty()) return construct_dict(site);
  if (site.self().kind == Kind::dict) return copy(site);
  Objects flat;
  for (const Object* pair : site.items()) flat.insert(flat.end(), pair->state.items.begin(), pair->state.items.end());
  return construct_dict({site.walk, site.node, flat});
}

Objects dict_items(const Site& site) {
  Objects pairs;
  for (Object* item : site.items())
    pairs.push_back(&site.heap().add_list({&site.heap().add(site.self().state.keys[pairs.size()]), item}));
  return site.give_list(std::move(pairs));
}

Objects update(const Site& site) {
  const State other = site.at(1).state;
  return site.change([&](State& state) {
    for (std::size_t index = 0; index < other.keys.size(); ++index) put(state, other.keys[index], *other.items[index]);
  });
}

// Either

Objects get_item(const Site& site) {
  if (site.self().kind == Kind::dict) return look_up(site, site.value(1));
  if (site.self().kind == Kind::list) return {&list_item(site, site.self(), site.value(1))};
  // The TorchScript exporter holds a list of sizes in a tensor.
  if (site.value(0).rank() != 1) decline("what it reads from is not known");
  return site.give(gather(site.value(0), 0, site.value(1)).as_number());
}

Objects set_item(const Site& site) {
  if (site.self().kind == Kind::dict) return site.change([&](State& state) { put(state, site.value(1), site.at(2)); });
  Val position = site.value(1);
  const Val length =
      site.self().has_known_items() ? Val(site.items().size()) : op("SequenceLength", {site.value(0)}).as_number();
  position = where(position < 0, position + length, position);
  erase(site, position);
  return insert(site, position, site.at(2));
}

Objects pop(const Site& site) {
  if (site.self().kind == Kind::list) return erase(site, site.value(1).value_or(-1));
  const auto index = find_key(site.self().state, site.value(1));
  if (!index && site.arguments.size() > 2) return {&site.at(2)};
  Objects found = look_up(site, site.value(1));
  site.change([&](State& state) {
    state.keys.erase(state.keys.begin() + static_cast<std::ptrdiff_t>(*index));
    state.items.erase(state.items.begin() + static_cast<std::ptrdiff_t>(*index));
  });
  return found;
}

Objects length(const Site& site) {
  return site.give(site.self().has_known_items() ? Val(site.items().size())
                                                 : op("SequenceLength", {site.value(0)}).as_number());
}

Objects contains(const Site& site) {
  if (site.self().kind == Kind::dict) return site.give(find_key(site.self().state, site.value(1)).has_value());
  Val found = false;
  for (const Val item : site.value(0).elements()) found = found || item == site.value(1);
  return site.give(found);
}

/// Declines for the result of a placeholder, which could be anything.
void require_known(const Object& object) {
  const Val value = object.state.value;
  const Type::Kind kind = value.is_tensor() ? value.type().kind : Type::Kind::tensor;
  if (kind == Type::Kind::unknown || kind == Type::Kind::optional || object.kind == Kind::optional)
    decline("what kind of value it tests is not known");
}

Val are_identical(const Site& site) {
  Object& a = site.at(0);
  Object& b = site.at(1);
  if (a.kind == Kind::optional && b.is_none()) return !read(site.heap(), *a.state.items[0]);
  require_known(a);
  require_known(b);
  if (a.kind == Kind::immutable && b.kind == Kind::immutable) return (site.value(0) == site.value(1)).boolean();
  if (&a != &b && a.kind == b.kind &&
      (&a.base() == &b.base() || !a.may_alias.empty() || !a.candidates.empty() || !a.picks.empty()))
    decline("whether the two are one object is not known");
  return &a == &b;
}

Objects is_instance(const Site& site) {
  require_known(site.self());
  const Val value = site.self().state.value;
  const auto types = site.node.attribute_or<std::vector<std::string>>("types", {});
  const auto is_listed = [&](std::string_view type) { return std::ranges::find(types, type) != types.end(); };
  switch (site.self().kind) {
    case Kind::tensor: return site.give(is_listed("Tensor"));
    case Kind::list: return site.give(is_listed("list") || is_listed("tuple"));
    case Kind::dict: return site.give(is_listed("dict"));
    default: break;
  }
  if (!value.is_number()) return site.give(is_listed(value.is_none() ? "None" : value.is_string() ? "str" : "int"));
  return site.give(is_listed(value.dtype() == DType::boolean ? "bool" : is_floating(value.dtype()) ? "float" : "int"));
}

/// Messages only end up in `raise` and `print`, so what is not known yet is described.
Objects format(const Site& site) {
  std::string text = site.value(0).text();
  std::size_t at = 0;
  for (std::size_t index = 1; index < site.arguments.size() && (at = text.find("{}", at)) != std::string::npos;
       ++index) {
    const std::string shown = site.value(index).is_string() ? site.value(index).text() : format_as(site.value(index));
    text.replace(at, 2, shown);
    at += shown.size();
  }
  return site.give(text);
}

using Handler = Objects (*)(const Site&);

Objects first_argument(const Site& site) { return {&site.self()}; }
Objects unwrap(const Site& site) { return {site.self().kind == Kind::optional ? site.items()[1] : &site.self()}; }
Objects nothing(const Site& site) { return site.give({}); }
Objects construct_list(const Site& site) { return site.give_list(site.arguments); }

const std::map<std::string_view, Handler> for_any_argument{
    // The writer adds one where a branch gives an outer value, which must stay the same object.
    {"Identity", first_argument},
    {"aten::__getitem__", get_item},
    {"aten::__is__", [](const Site& s) { return s.give(are_identical(s)); }},
    {"aten::__isnot__", [](const Site& s) { return s.give(!are_identical(s)); }},
    {"aten::_unwrap_optional", unwrap},
    {"aten::dict", dict_from},
    {"aten::format", format},
    {"aten::warn", nothing},
    {"prim::Constant", [](const Site& s) { return s.give(Val::of(&s.node.output())); }},
    {"prim::CreateObject", construct_dict},
    {"prim::DictConstruct", construct_dict},
    {"prim::GetAttr", [](const Site& s) { return look_up(s, s.attribute("name")); }},
    {"prim::ListConstruct", construct_list},
    {"prim::ListUnpack", unpack},
    {"prim::Print", nothing},
    {"prim::RaiseException",
     [](const Site& s) -> Objects { throw Raised{s.value(0).is_string() ? s.value(0).text() : ""}; }},
    {"prim::TupleConstruct", construct_list},
    {"prim::TupleIndex", get_item},
    {"prim::TupleUnpack", unpack},
    {"prim::Uninitialized", [](const Site& s) -> Objects { return {&s.heap().add({.kind = Kind::uninitialized})}; }},
    {"prim::isinstance", is_instance},
    {"prim::unchecked_cast", unwrap},
    {"prim::unchecked_unwrap_optional", unwrap},
};

const std::map<std::string_view, Handler> for_containers{
    {"SequenceAt", get_item},
    {"aten::Delete", pop},
    {"aten::__contains__", contains},
    {"aten::_set_item", set_item},
    {"aten::add", concatenate},
    {"aten::add_", extend},
    {"aten::append", [](const Site& s) { return insert(s, {}, s.at(1)); }},
    {"aten::clear", [](const Site& s) { return s.change([](State& state) { state = {}; }); }},
    {"aten::copy", copy},
    {"aten::extend", extend},
    {"aten::get",
     [](const Site& s) { return find_key(s.self().state, s.value(1)) ? look_up(s, s.value(1)) : Objects{&s.at(2)}; }},
    {"aten::insert", [](const Site& s) { return insert(s, s.value(1), s.at(2)); }},
    {"aten::items", dict_items},
    {"aten::keys", [](const Site& s) { return s.give(s.self().state.keys); }},
    {"aten::len", length},
    {"aten::list", copy},
    {"aten::mul", repeat},
    {"aten::pop", pop},
    {"aten::reverse",
     [](const Site& s) {
       return s.change([&](State& state) { state.items.assign(s.items().rbegin(), s.items().rend()); });
     }},
    {"aten::slice", slice_list},
    {"aten::update", update},
    {"aten::values", [](const Site& s) { return s.give_list(s.items()); }},
    {"prim::SetAttr",
     [](const Site& s) { return s.change([&](State& state) { put(state, s.attribute("name"), s.at(1)); }); }},
};

/// How the TorchScript exporter passes a list to a placeholder. It may hold None, or complex tensors.
bool is_argument_list(const Node& node) {
  return node.is("SequenceConstruct") && std::ranges::any_of(node.output().uses(), [](const Use& use) {
           return is_torch_domain(use.user->signature().domain);
         });
}

}  // namespace

Object& get_attribute(Object& instance, const std::string& name) {
  const auto index = find_key(instance.state, name);
  if (!index) decline(fmt::format("the attribute {} is not set", name));
  return *instance.state.items[*index];
}

void set_attribute(Heap& heap, Object& instance, const std::string& name, Object& value) {
  State state = instance.state;
  put(state, name, value);
  heap.set(instance, std::move(state));
}

std::optional<Objects> run_on_untracked(Walk& walk, const Node& node) {
  static const std::set<std::string_view> only_writing{"aten::_set_item", "aten::append", "aten::clear",
                                                       "aten::extend",    "aten::insert", "aten::update",
                                                       "prim::SetAttr"};
  const bool only_writes = only_writing.contains(node.signature().name);
  Object* target = nullptr;
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    Object* operand = walk.find(node.input(index));
    if (operand == nullptr || operand->untracked.empty()) continue;
    if (index > 0 || !only_writes) decline(std::string(operand->untracked));
    target = operand;
  }
  if (target == nullptr) return std::nullopt;
  untrack_twins(*target);
  if (!node.is("aten::clear") || walk.builder().graph().parent() != nullptr) return Objects{target};
  target->untracked = {};
  return std::nullopt;
}

std::optional<Objects> run_container_operator(Walk& walk, const Node& node) {
  const std::string& name = node.signature().name;
  const auto run = [&](Handler handler) { return handler({walk, node, walk.objects(node.inputs())}); };
  if (is_argument_list(node)) return run(construct_list);
  // How a file says that a branch or a loop hands on an outer value, which may be None or a string, or be written to.
  if (node.is("Identity") && node.input(0) != nullptr && node.graph().owner() != nullptr) return run(first_argument);
  if (const auto found = for_any_argument.find(name); found != for_any_argument.end()) return run(found->second);
  const auto found = for_containers.find(name);
  if (found == for_containers.end() || node.input(0) == nullptr || !walk.object(node.input(0)).is_container())
    return std::nullopt;
  return run(found->second);
}

}  // namespace suture::lowering

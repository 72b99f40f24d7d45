#include "handles/state.hpp"

#include <algorithm>

#include "handles/functions.hpp"
#include "handles/links.hpp"
#include "ir/bodies.hpp"
#include "ir/clone.hpp"
#include "ir/destruction_watch.hpp"
#include "support/fail.hpp"
#include "suture/graph/errors.hpp"

namespace suture::graph {

bool Handle::is_alive() const { return state_->is_alive(id_); }
std::size_t Handle::hash() const { return std::hash<const void*>{}(state_.get()) ^ id_; }

namespace detail {
namespace {

const void* address_of(const auto& part) {
  return std::visit([](const void* address) { return address; }, part);
}

/// Holds the lock until it goes out of scope.
class Locking {
 public:
  Locking(std::string_view& lock, std::string_view reason) : lock_(&lock) { lock = reason; }
  Locking(const Locking&) = delete;
  Locking& operator=(const Locking&) = delete;
  ~Locking() { *lock_ = {}; }

 private:
  std::string_view* lock_;
};

}  // namespace

std::vector<Part> parts_of(const ir::Model& model) {
  std::vector<Part> parts;
  const auto add = [&](std::span<ir::Value* const> values, const auto& is_wanted) {
    std::ranges::copy_if(values, std::back_inserter(parts), is_wanted);
  };
  const auto is_undefined = [](const ir::Value* value) { return value && !value->producer() && !value->constant(); };
  const auto add_graph = [&](ir::Graph& graph) {
    parts.emplace_back(&graph);
    add(graph.inputs(), std::identity());
    add(graph.initializers(), std::not_fn(&ir::Value::is_graph_input));
    for (ir::Node& node : graph) {
      parts.emplace_back(&node);
      add(node.inputs(), is_undefined);
      add(node.outputs(), std::identity());
    }
  };
  for (ir::Graph* body : bodies_of(model)) walk_graphs(*body, add_graph);
  return parts;
}

State::State(ir::Model model, Types::Source source_of_types)
    : model_(std::move(model)), types_(model_, source_of_types) {}

Graph State::hold(ir::Model model, Types::Source source_of_types, Report report) {
  settle_names(model);
  const auto state = std::make_shared<State>(std::move(model), source_of_types);
  for (const auto& file : state->model_.sources) state->sources.add(file);
  state->faults_when_read = report.faults;
  state->report = std::move(report);
  return state->handle(*state->model_.graph);
}

void State::require_unlocked() const {
  if (!lock_.empty()) fail(Status::usage, "the model cannot be changed {}", lock_);
}

State& State::to_edit(const Handle& handle) {
  State& state = of(handle);
  if (handle.is_alive()) state.require_unlocked();
  return state;
}

State& State::to_retype(const Handle& handle) {
  State& state = to_edit(handle);
  state.is_edited = true;
  state.types_.prepare();
  return state;
}

ir::Type State::with_named_sizes(const ir::Value& value, ir::Type type) const {
  if (output_size_names.empty() || !type.shape || value.is_graph_input()) return type;
  for (const Use& use : value.uses()) {
    if (!use.user->is_exit()) continue;
    const auto& declared = use.user->graph().output_slot(use.index).declared.shape;
    if (!declared || declared->size() != type.shape->size()) continue;
    for (std::size_t axis = 0; axis < declared->size(); ++axis) {
      if (Dim& size = (*type.shape)[axis];
          !size.is_constant() && output_size_names.contains(format_as((*declared)[axis])))
        size = (*declared)[axis];
    }
  }
  return type;
}

Names& State::names(ir::Graph& graph) {
  ir::Graph& body = outermost(graph);
  return names_.try_emplace(&body, body).first->second;
}

bool State::is_alive(std::size_t id) const {
  return std::visit([](const auto* part) { return part != nullptr && is_present(*part); }, parts_[id]);
}

template <class Kind>
Kind& State::resolve(const Handle& handle, std::string_view what) const {
  if (!handle.is_alive()) {
    throw StaleHandle(
        fmt::format("this {} has been removed from its model, or the rule that found it has ended", what));
  }
  if (handle.state_.get() != this) fail(Status::usage, "this {} belongs to another model", what);
  return *std::get<Kind*>(parts_[handle.id_]);
}

ir::Graph& State::operator[](const Graph& graph) const { return resolve<ir::Graph>(graph, "graph"); }
ir::Node& State::operator[](const Node& node) const { return resolve<ir::Node>(node, "node"); }
ir::Value& State::operator[](const Value& value) const { return resolve<ir::Value>(value, "value"); }

Handle State::enter(Part part) {
  const auto [entry, is_new] = ids_.try_emplace(address_of(part), parts_.size());
  if (is_new) parts_.push_back(part);
  return {shared_from_this(), entry->second};
}

Tensor State::share(const ir::Tensor& tensor) {
  sources.require_unchanged();
  std::weak_ptr<Elements>& known = shared_[&tensor];
  std::shared_ptr<Elements> elements = known.lock();
  if (!elements || !elements->tensor.is_tied_to(tensor)) known = elements = std::make_shared<Elements>(tensor);
  return Elements::share(std::move(elements));
}

void State::forget(const void* part) {
  const auto entry = ids_.find(part);
  if (entry == ids_.end()) return;
  parts_[entry->second] = {};
  ids_.erase(entry);
}

void State::forget_all() {
  std::ranges::fill(parts_, Part{});
  ids_.clear();
}

ir::Model State::copy() {
  sources.require_unchanged();
  types_.settle();
  return clone(model_);
}

void State::transform(const std::function<void(ir::Model&)>& pass) {
  require_unlocked();
  ir::Model draft = copy();
  // Every part is tracked, not only those with handles, since a rule's function may take new handles to the model.
  boost::unordered_flat_map<const void*, const void*> originals;
  const std::vector<Part> before = parts_of(model_);
  for (std::size_t index = 0; const Part& copied : parts_of(draft))
    originals.emplace(address_of(copied), address_of(before[index++]));
  {
    const Locking locking(lock_, "while a pass runs on it");
    const DestructionWatch watch([&](const void* part) { originals.erase(part); });
    pass(draft);
  }
  settle_names(draft);

  originals[draft.graph.get()] = model_.graph.get();
  const auto old_ids = std::move(ids_);
  forget_all();
  for (const Part& part : parts_of(draft)) {
    const auto original = originals.find(address_of(part));
    const auto id = original == originals.end() ? old_ids.end() : old_ids.find(original->second);
    if (id == old_ids.end() || address_of(parts_[id->second]) != nullptr) continue;
    parts_[id->second] = part;
    ids_.emplace(address_of(part), id->second);
  }
  model_ = std::move(draft);
  types_ = Types(model_, Types::Source::inference);
  names_.clear();
  shared_.clear();
}

}  // namespace detail
}  // namespace suture::graph

// Sequences and optionals. A size in the element type of a sequence holds for all its items only if it is named; any
// other stands for one that may vary from item to item.
#include <algorithm>

#include "analysis/shapes/handlers.hpp"

namespace suture::inference {
namespace {

/// The mark of a sequence that is known to be empty is that its element has contents, of which there are none.
void empty_sequence(Site& site) {
  Type element = Type::tensor(dtype_from_onnx(site.integer("dtype", 1)).value_or(DType::undefined));
  element.contents.emplace();
  site.results.front() = {.kind = Type::Kind::sequence, .element = std::make_shared<const Type>(std::move(element))};
}

void construct(Site& site) {
  Type element = site.type(0);
  for (std::size_t input = 1; input < site.input_count(); ++input) element = join(element, site.type(input));
  site.results.front() = Type::sequence(std::move(element));
}

void insert(Site& site) { site.results.front() = either(site.type(0), Type::sequence(site.type(1))); }
void erase(Site& site) { site.results.front() = site.type(0); }
void scalar_result(Site& site) { site.set_shape({}); }

/// The shapes of the pieces that a SplitToSequence gives, if their number is known.
std::optional<std::vector<Shape>> pieces_of(const Site& split) {
  if (!split.has_shape(0)) return std::nullopt;
  Shape shape = split.shape();
  const std::size_t axis = axis_in(split.integer("axis"), shape.size());
  std::optional<Dims> sizes = split.has("split") ? split.elements(1) : Dims{1};
  if (!sizes) return std::nullopt;
  if (!split.has("split") || split.rank(1) == 0) {
    const Dim step = sizes->at(0);
    const Dim count = ceil_div(shape[axis], step);
    if (!count.is_constant() || count.lower_bound() < 1 || count.upper_bound() > max_contents) return std::nullopt;
    sizes->assign(*count.constant(), step);
    sizes->back() = shape[axis] - step * (count - 1);
  }
  std::vector<Shape> pieces;
  for (const Dim size : *sizes) {
    Shape& piece = pieces.emplace_back(shape);
    piece[axis] = as_size(size);
    if (!split.has("split") && split.integer("keepdims", 1) == 0) piece.erase(piece.begin() + axis);
  }
  return pieces;
}

/// The types of the items of the first input, where they follow from the node that produced it.
std::optional<std::vector<Type>> items_of(const Site& site) {
  Node* producer = site.node.input(0)->producer();
  if (!producer || !(producer->is("SequenceConstruct") || producer->is("SplitToSequence"))) return std::nullopt;
  if (std::ssize(producer->inputs()) > max_contents) return std::nullopt;
  const Site maker(*producer, site.facts);
  std::vector<Type> items;
  if (producer->is("SequenceConstruct")) {
    for (std::size_t input = 0; input < maker.input_count(); ++input) items.push_back(maker.type(input));
    return items;
  }
  const std::optional<std::vector<Shape>> pieces = pieces_of(maker);
  if (!pieces) return std::nullopt;
  for (const Shape& piece : *pieces) items.push_back(Type::tensor(maker.type(0).dtype, piece));
  return items;
}

void item_at(Site& site) {
  site.results.front() = item_of(site.type(0));
  const std::optional<std::int64_t> position = site.scalar("position").constant();
  if (const auto items = position ? items_of(site) : std::nullopt) {
    const auto count = std::ssize(*items);
    if (*position < -count || *position >= count) reject("there is no item {} in a sequence of {}", *position, count);
    site.results.front() = (*items)[*position < 0 ? *position + count : *position];
  }
}

void length(Site& site) {
  site.set_shape({});
  const auto items = items_of(site);
  site.set_contents({items ? std::ssize(*items) : is_empty_sequence(site.type(0)) ? 0 : Dim::fresh()});
}

void split_to_sequence(Site& site) {
  Type element = Type::tensor(site.type(0).dtype, site.type(0).shape);
  if (element.shape) {
    const auto size = element.shape->begin() + axis_in(site.integer("axis"), site.rank());
    if (site.has("split")) {
      const Dim step = site.has_shape(1) && site.rank(1) == 0 ? site.scalar("split") : Dim::unknown();
      *size = mod(*size, step) == 0 ? as_size(step) : Dim::fresh();
    } else if (site.integer("keepdims", 1) != 0) {
      *size = 1;
    } else {
      element.shape->erase(size);
    }
  }
  site.results.front() = Type::sequence(std::move(element));
}

void concat_from_sequence(Site& site) {
  Type& result = site.results.front() = item_of(site.type(0));
  if (!result.shape) return;
  const bool stacks = site.integer("new_axis") != 0;
  const std::size_t axis = axis_in(site.integer("axis"), result.shape->size() + (stacks ? 1 : 0));
  Dim total = Dim::fresh();
  if (const auto items = items_of(site); items && std::ranges::all_of(*items, &Type::is_ranked)) {
    total = 0;
    for (const Type& item : *items) total = total + (stacks ? 1 : item.shape->at(axis));
  }
  if (stacks) result.shape->insert(result.shape->begin() + axis, 0);
  (*result.shape)[axis] = total;
}

void make_optional(Site& site) {
  site.results.front() = Type::optional(site.node.input(0) ? site.type(0) : site.node.attribute_or("type", Type{}));
}

void optional_element(Site& site) {
  const Type& input = site.type(0);
  site.results.front() = input.kind == Type::Kind::optional && input.element ? *input.element : input;
}

}  // namespace

bool is_empty_sequence(const Type& type) {
  return type.kind == Type::Kind::sequence && type.element && type.element->contents && !type.element->shape;
}

Type either(const Type& a, const Type& b) {
  if (a.kind == b.kind && (is_empty_sequence(a) || is_empty_sequence(b))) return is_empty_sequence(a) ? b : a;
  return join(a, b);
}

Type item_of(const Type& sequence) {
  if (!sequence.element) return Type::tensor(DType::undefined);
  Type item = Type::tensor(sequence.element->dtype, sequence.element->shape);
  if (!item.shape) return item;
  for (Dim& size : *item.shape) {
    if (!size.is_named()) size = Dim::fresh();
  }
  return item;
}

Handlers sequence_handlers() {
  return {
      {"SequenceEmpty", 0, empty_sequence},
      {"SequenceConstruct", 0, construct},
      {"SequenceInsert", 0, insert},
      {"SequenceErase", 0, erase},
      {"SequenceAt", 0, item_at},
      {"SequenceLength", 0, length},
      {"SplitToSequence", 0, split_to_sequence},
      {"ConcatFromSequence", 0, concat_from_sequence},
      {"Optional", 0, make_optional},
      {"OptionalGetElement", 0, optional_element},
      {"OptionalHasElement", 0, scalar_result},
  };
}

}  // namespace suture::inference

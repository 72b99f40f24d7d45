// Constants as initializers, one for each distinct tensor.
#include <algorithm>

#include "ir/constant.hpp"
#include "passes/simplify/scoped_map.hpp"
#include "passes/simplify/steps.hpp"

namespace suture::simplification {
namespace {

/// Of no more than the first bytes, where the tensor lies in a file: weights that differ nearly always do so there.
std::size_t quick_digest(const Tensor& tensor) {
  constexpr std::uint64_t sample_bytes = 256;
  if (tensor.dtype() == DType::string) return 0;
  const std::optional<FileRange> range = tensor.file_range();
  const std::uint64_t length = std::min(tensor.byte_count(), sample_bytes);
  return std::hash<std::string>{}(range ? range->file->read(range->offset, length) : tensor.bytes().substr(0, length));
}

std::size_t full_digest(const Tensor& tensor) {
  if (tensor.dtype() != DType::string) return std::hash<std::string>{}(tensor.bytes());
  std::size_t seed = 0;
  for (const std::string& text : tensor.strings()) seed = mixed(seed, std::hash<std::string>{}(text));
  return seed;
}

std::size_t type_digest(const Tensor& tensor) {
  auto seed = static_cast<std::size_t>(tensor.dtype());
  for (const std::int64_t size : tensor.shape()) seed = mixed(seed, size);
  return seed;
}

using Group = std::vector<Value*>;

/// Divides each group by `digest`, and drops whatever is then alone.
std::vector<Group> divided(const std::vector<Group>& groups, std::size_t (*digest)(const Tensor&)) {
  std::vector<Group> parts;
  for (const Group& group : groups) {
    boost::unordered_flat_map<std::size_t, std::size_t> places;
    for (Value* weight : group) {
      const auto [place, is_new] = places.try_emplace(digest(*weight->constant()), parts.size());
      if (is_new) parts.emplace_back();
      parts[place->second].push_back(weight);
    }
  }
  std::erase_if(parts, [](const Group& part) { return part.size() < 2; });
  return parts;
}

}  // namespace

void substitute(Value& value, Tensor tensor, std::string name) {
  Value& constant = value.graph().add_initializer(std::move(name), std::move(tensor));
  constant.annotations = value.annotations;
  value.replace_uses_with(constant);
}

std::size_t gather_constants(Graph& graph, const NodeSet& kept) {
  std::size_t gathered = 0;
  walk(graph, [&](const Node& node) {
    if (kept.contains(&node)) return;
    for (Value* output : node.outputs()) {
      std::optional<Tensor> tensor = output->uses().empty() ? std::nullopt : known_tensor(*output);
      if (!tensor) continue;
      substitute(*output, std::move(*tensor), output->name);
      ++gathered;
    }
  });
  return gathered;
}

std::size_t merge_weights(Graph& graph, std::uint64_t max_bytes) {
  std::vector<Group> groups(1);
  walk_graphs(graph, [&](const Graph& each) {
    std::ranges::copy_if(each.initializers(), std::back_inserter(groups.front()), [&](const Value* weight) {
      return weight->constant() && !weight->uses().empty() && weight->constant()->byte_count() <= max_bytes;
    });
  });
  for (const auto digest : {type_digest, quick_digest, full_digest}) groups = divided(groups, digest);
  std::size_t merged = 0;
  for (const Group& group : groups) {
    Value* kept = group.front();
    for (Value* duplicate : std::span(group).subspan(1)) {
      if (*duplicate->constant() != *kept->constant()) continue;
      if (!kept->graph().encloses(duplicate->graph())) {
        Value& outer = graph.add_initializer(kept->name, *kept->constant());
        std::exchange(kept, &outer)->replace_uses_with(outer);
      }
      duplicate->replace_uses_with(*kept);
      ++merged;
    }
  }
  return merged;
}

}  // namespace suture::simplification

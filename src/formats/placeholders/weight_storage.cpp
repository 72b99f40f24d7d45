#include "formats/placeholders/weight_storage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

namespace suture {
namespace {

constexpr std::string_view key = "suture.storage";

}  // namespace

void record_storage(Value& weight, const WeightStorage& storage) {
  const std::string text = fmt::format("{} {} {:d}", storage.number, storage.offset, storage.is_contiguous);
  weight.annotations = std::make_shared<const Annotations>(Annotations{.metadata = {{std::string(key), text}}});
}

std::optional<WeightStorage> take_storage(Value& weight) {
  if (!weight.annotations) return std::nullopt;
  const Properties& metadata = weight.annotations->metadata;
  const auto found = std::ranges::find(metadata, key, &Properties::value_type::first);
  if (found == metadata.end()) return std::nullopt;
  WeightStorage storage;
  std::istringstream(found->second) >> storage.number >> storage.offset >> storage.is_contiguous;
  weight.annotations = nullptr;
  return storage;
}

}  // namespace suture

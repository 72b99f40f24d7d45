#include "formats/pt2/archive.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/fail.hpp"

namespace suture::pt2 {
namespace {

// PyTorch 2.5 writes the first, and 2.13 the second. Minor versions only add fields.
constexpr std::int64_t oldest_schema = 7;
constexpr std::int64_t newest_schema = 8;

void check_version(const Json& version, const std::string& path) {
  const std::int64_t major = integer(version.is_object() ? version.at("major") : version);
  if (major > newest_schema) {
    fail(Status::file,
         "{} has schema version {}, newer than the {} that this suture reads. Update suture, or export "
         "the model with PyTorch 2.13.",
         path, major, newest_schema);
  }
  if (major < oldest_schema) {
    fail(Status::file, "{} has schema version {}, from a PyTorch before 2.5. Export the model again with a later one.",
         path, major);
  }
}

Ints constant_integers(const Json& sizes) {
  Ints values;
  for (const Json& size : sizes) values.push_back(integer(size.at("as_int")));
  return values;
}

}  // namespace

Archive::Archive(const std::string& path) : zip_(File::open(path)) {
  require_little_endian(zip_);
  // Up to PyTorch 2.7 the archive is flat.
  constexpr std::string_view flat_program = "serialized_exported_program.json";
  const bool is_flat = zip_.contains(flat_program);
  const std::string model = is_flat ? "" : model_name();
  program_ = std::make_unique<Json>(parse_json(zip_.read(is_flat ? flat_program : "models/" + model + ".json")));
  check_version(program_->at("schema_version"), path);

  add_pickled("serialized_state_dict.pt");
  add_pickled("serialized_constants.pt");
  for (const std::string_view kind : {"weights", "constants"}) {
    const std::string folder = fmt::format("data/{}/", kind);
    add_pickled(fmt::format("{}{}.pt", folder, model));
    if (const std::string index = fmt::format("{}{}_{}_config.json", folder, model, kind); zip_.contains(index)) {
      indexes_.push_back({folder, std::make_unique<Json>(std::move(parse_json(zip_.read(index)).at("config")))});
    }
  }
}

Archive::~Archive() = default;

std::string Archive::model_name() const {
  constexpr std::string_view prefix = "models/";
  constexpr std::string_view suffix = ".json";
  std::vector<std::string> models;
  bool is_compiled = false;
  for (const std::string& name : zip_.names()) {
    is_compiled |= name.starts_with("data/aotinductor/");
    if (name.starts_with(prefix) && name.ends_with(suffix)) {
      models.push_back(name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()));
    }
  }
  if (models.size() == 1) return models.front();
  // The one that torch.export.load gives.
  if (std::ranges::count(models, "model") == 1) return "model";
  if (!models.empty()) {
    fail(Status::file, "{} holds several programs, {}. Save the one you want with torch.export.save.", zip_.path(),
         models);
  }
  fail(Status::file, "{} {}. Save the ExportedProgram itself with torch.export.save.", zip_.path(),
       is_compiled ? "is an AOTInductor package, which holds machine code and no graph" : "holds no exported program");
}

void Archive::add_pickled(const std::string& entry) {
  if (zip_.contains(entry) && zip_.range(entry).length > 0) pickled_.emplace_back(zip_.range(entry));
}

Tensor Archive::weight(const std::string& name) const {
  for (const Index& index : indexes_) {
    if (index.entries->contains(name)) return listed_weight(name, index.folder, index.entries->at(name));
  }
  for (const SavedTensors& saved : pickled_) {
    if (std::optional<Tensor> found = saved.find(name)) return *std::move(found);
  }
  fail(Status::file, "{} is damaged: it lacks the weight {:?}. Fetch or save it again.", zip_.path(), name);
}

std::map<std::string, Tensor> Archive::wrapped(const std::string& name) const {
  for (const Index& index : indexes_) {
    const auto entry = index.entries->find(name);
    if (entry != index.entries->end() && entry->at("use_pickle").get<bool>())
      return SavedTensors(zip_.range(index.folder + text(entry->at("path_name")))).wrapped();
  }
  return {};
}

std::optional<WeightStorage> Archive::storage(const std::string& name) {
  const auto in = [&](std::string path, std::int64_t offset) {
    return WeightStorage{storage_numbers_.try_emplace(std::move(path), storage_numbers_.size()).first->second, offset};
  };
  for (const Index& index : indexes_) {
    const auto entry = index.entries->find(name);
    if (entry == index.entries->end() || entry->at("use_pickle").get<bool>()) continue;
    return in(index.folder + text(entry->at("path_name")),
              integer(entry->at("tensor_meta").at("storage_offset").at("as_int")));
  }
  for (const SavedTensors& saved : pickled_) {
    if (const std::optional<PickledTensor> found = saved.describe(name))
      return in(fmt::format("{}/{}", fmt::ptr(&saved), found->storage_key), found->offset);
  }
  return std::nullopt;
}

Tensor Archive::listed_weight(const std::string& name, const std::string& folder, const Json& entry) const {
  const FileRange storage = zip_.range(folder + text(entry.at("path_name")));
  if (entry.at("use_pickle").get<bool>()) return SavedTensors(storage).only(name);
  const Json& meta = entry.at("tensor_meta");
  const DType dtype = dtype_of(meta);
  if (dtype == DType::undefined || layout(meta.at("layout")) != 0) {
    fail(Status::model, "{}: the weight {:?} is sparse, or of a dtype that ONNX lacks. Convert it, and export again.",
         zip_.path(), name);
  }
  const Ints shape = constant_integers(meta.at("sizes"));
  if (storage.length == 0 && std::ranges::count(shape, 0) == 0) {
    fail(Status::file,
         "{} has no values for the weight {:?}: it was exported with fake or meta tensors. Load the "
         "real weights, and export again.",
         zip_.path(), name);
  }
  return view_of_storage(storage, dtype, shape, constant_integers(meta.at("strides")),
                         integer(meta.at("storage_offset").at("as_int")));
}

}  // namespace suture::pt2

#include "formats/containers/saved_tensors.hpp"

#include <algorithm>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>
#include <span>
#include <utility>

#include "support/fail.hpp"

namespace suture {
namespace {

using Items = std::span<const Pickled* const>;

constexpr std::uint64_t max_repeated_bytes = std::uint64_t{2} << 30;

Items arguments_of(const Pickled& object) { return object.arguments == nullptr ? Items() : object.arguments->items; }

Ints integers(const Pickled& sequence) {
  return sequence.items | ranges::views::transform(&Pickled::integer) | ranges::to<Ints>();
}

/// From `torch.FloatStorage` or `torch.float8_e5m2`.
std::optional<DType> dtype_named(std::string_view name) {
  static const std::map<std::string_view, DType> storages{{"Float", DType::float32},
                                                          {"Double", DType::float64},
                                                          {"Half", DType::float16},
                                                          {"BFloat16", DType::bfloat16},
                                                          {"Long", DType::int64},
                                                          {"Int", DType::int32},
                                                          {"Short", DType::int16},
                                                          {"Char", DType::int8},
                                                          {"Byte", DType::uint8},
                                                          {"Bool", DType::boolean},
                                                          {"ComplexFloat", DType::complex64},
                                                          {"ComplexDouble", DType::complex128}};
  name.remove_prefix(name.rfind('.') + 1);
  if (const auto found = storages.find(name.substr(0, name.find("Storage"))); found != storages.end())
    return found->second;
  std::string plain(name);
  std::erase(plain, '_');
  const std::optional<DType> dtype = parse_dtype(plain);
  return dtype && bit_width(*dtype) >= 8 ? dtype : std::nullopt;
}

}  // namespace

PickledTensor::PickledTensor(const Pickled& object) {
  const bool is_parameter = object.text.starts_with("torch._utils._rebuild_parameter") && !arguments_of(object).empty();
  const Pickled& data = is_parameter ? *arguments_of(object).front() : object;
  maker = data.text;
  Items arguments = arguments_of(data);
  // A tensor with Python attributes, or one of a subclass: (maker, class, arguments, attributes).
  if (maker == "torch._tensor._rebuild_from_type_v2" && arguments.size() == 4) {
    const std::string_view type = arguments[1]->text;
    maker = type == "torch.Tensor" ? arguments[0]->text : type;
    arguments = arguments[2]->items;
  }

  // (storage, offset, sizes, strides, requires_grad, hooks), then the dtype in version 3, then any lazy conjugation.
  const bool names_dtype = maker == "torch._utils._rebuild_tensor_v3";
  if (!names_dtype && maker != "torch._utils._rebuild_tensor_v2") return;
  if (arguments.size() != (names_dtype ? 7 : 6)) return;
  // ("storage", class, key, device, length)
  const Items storage = arguments_of(*arguments[0]);
  if (storage.size() != 5) return;
  dtype = dtype_named((names_dtype ? arguments[6] : storage[1])->text);
  storage_key = storage[2]->text;
  offset = arguments[1]->integer;
  shape = integers(*arguments[2]);
  strides = integers(*arguments[3]);
}

Tensor view_of_storage(FileRange storage, DType dtype, Ints shape, Ints strides, std::int64_t offset) {
  const auto width = static_cast<std::uint64_t>(bit_width(dtype) / 8);
  if (offset < 0 || width == 0)
    fail(Status::file, "{} is damaged: a tensor lies outside its storage", storage.file->path());
  const std::uint64_t skipped = std::min(static_cast<std::uint64_t>(offset), storage.length / width) * width;
  storage.offset += skipped;
  storage.length -= skipped;
  Tensor view = Tensor::from_file(dtype, std::move(shape), storage, std::move(strides));
  // ONNX has no strides, so a view that repeats its elements is written out in full.
  if (view.byte_count() > std::max(storage.length, max_repeated_bytes)) {
    fail(Status::file,
         "{} holds a {} weight that repeats its elements to over 2 GiB. If that is meant, expand it in `forward` "
         "instead, and export again.",
         storage.file->path(), view.type());
  }
  return view;
}

void require_little_endian(const Zip& zip) {
  if (zip.contains("byteorder") && zip.read("byteorder") == "big") {
    fail(Status::file, "{} was saved on a big-endian machine. Load and save it again on a little-endian one.",
         zip.path());
  }
}

void require_whole_storages(const Zip& zip, const std::string& name) {
  const Pickle pickle(zip.read(name + ".pkl"), zip.path());
  for (const Pickled& object : pickle.objects()) {
    const Items storage = arguments_of(object);
    if (object.kind != Pickled::Kind::persistent || storage.size() != 5) continue;
    const std::string entry = fmt::format("{}/{}", name, storage[2]->text);
    const int width = bit_width(dtype_named(storage[1]->text).value_or(DType::uint8)) / 8;
    if (std::cmp_less(zip.range(entry).length / width, storage[4]->integer)) {
      fail(Status::file, "{} is damaged: its entry {:?} is cut short. Fetch or save it again.", zip.path(), entry);
    }
  }
}

SavedTensors::SavedTensors(FileRange archive) : zip_(std::move(archive)), pickle_(zip_.read("data.pkl"), zip_.path()) {
  require_little_endian(zip_);
  const auto& items = pickle_.root().items;
  for (std::size_t at = 0; at + 1 < items.size(); at += 2) by_key_[items[at]->text] = items[at + 1];
}

std::optional<Tensor> SavedTensors::find(std::string_view key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? std::nullopt : std::optional(tensor(*found->second, key));
}

std::optional<PickledTensor> SavedTensors::describe(std::string_view key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? std::nullopt : std::optional(PickledTensor(*found->second));
}

std::map<std::string, Tensor> SavedTensors::wrapped() const {
  // (maker, class, arguments, attributes)
  const Items arguments = arguments_of(pickle_.root());
  std::map<std::string, Tensor> found;
  if (arguments.size() != 4 || arguments[0]->text != "torch._utils._rebuild_wrapper_subclass") return found;
  const Items attributes = arguments[3]->items;
  for (std::size_t at = 0; at + 1 < attributes.size(); at += 2) {
    const std::string_view name = attributes[at]->text;
    if (PickledTensor(*attributes[at + 1]).dtype) found.emplace(name, tensor(*attributes[at + 1], name));
  }
  return found;
}

Tensor SavedTensors::tensor(const Pickled& object, std::string_view name) const {
  const PickledTensor view(object);
  if (!view.dtype) {
    fail(Status::file,
         "{}: the weight {:?} is no plain tensor; it is made by {:?}, and pickles are never run. Export the model "
         "with ordinary dense tensors as its weights.",
         zip_.path(), name, view.maker);
  }
  return view_of_storage(zip_.range(fmt::format("data/{}", view.storage_key)), *view.dtype, view.shape, view.strides,
                         view.offset);
}

}  // namespace suture

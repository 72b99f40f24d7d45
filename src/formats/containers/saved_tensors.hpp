#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "formats/containers/pickle.hpp"
#include "formats/containers/zip.hpp"
#include "ir/tensor.hpp"

namespace suture {

/// What a pickle says of a tensor.
struct PickledTensor {
  explicit PickledTensor(const Pickled& object);

  /// The function or class that would build it.
  std::string_view maker;
  /// Nothing unless the object is a plain, dense tensor.
  std::optional<DType> dtype;
  Ints shape;
  Ints strides;
  std::int64_t offset = 0;
  std::string_view storage_key;
};

/// A view of a stored array, as PyTorch describes one. `offset` and `strides` count elements.
Tensor view_of_storage(FileRange storage, DType dtype, Ints shape, Ints strides, std::int64_t offset);

/// Throws if a PyTorch archive was written on a big-endian machine.
void require_little_endian(const Zip& zip);

/// Throws unless each storage that the pickle `NAME.pkl` refers to has all its bytes under `NAME/`.
void require_whole_storages(const Zip& zip, const std::string& name);

/// What `torch.save` wrote for a tensor or for a dict of tensors. No element is read.
class SavedTensors {
 public:
  explicit SavedTensors(FileRange archive);

  /// The tensor under `key`, if there is such a key. Throws if it holds anything but a plain tensor.
  std::optional<Tensor> find(std::string_view key) const;
  std::optional<PickledTensor> describe(std::string_view key) const;
  /// The one tensor that was saved. `name` is for messages.
  Tensor only(std::string_view name) const { return tensor(pickle_.root(), name); }
  /// If that is of a subclass which only wraps other tensors, these by their attributes' names.
  std::map<std::string, Tensor> wrapped() const;

 private:
  Tensor tensor(const Pickled& object, std::string_view name) const;

  Zip zip_;
  Pickle pickle_;
  std::map<std::string_view, const Pickled*> by_key_;
};

}  // namespace suture

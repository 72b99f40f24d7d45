#pragma once

#include <string>
#include <string_view>

#include "formats/onnx/encode.hpp"
#include "formats/onnx/names.hpp"

namespace suture {

/// Writes the fields of the messages that hold no graph: tensors, types and attributes.
class ValueEncoder {
 public:
  ValueEncoder(EncodedModel& encoded, std::string data_name)
      : encoded_(encoded), out_(encoded.message), data_name_(std::move(data_name)) {}

  void tensor(const Tensor& tensor);
  void value_info(std::string_view name, const Type& type, const Annotations* annotations);
  void attribute(const Attribute& attribute);
  void property(int number, std::string_view key, std::string_view value);

  /// `Proto` is the message being written.
  template <class Proto>
  void describe(const Annotations* annotations) {
    if (annotations == nullptr) return;
    out_.unless_empty(Proto::kDocStringFieldNumber, annotations->doc);
    for (const auto& [key, value] : annotations->metadata) property(Proto::kMetadataPropsFieldNumber, key, value);
  }

 private:
  void type(const Type& type);
  void tensor_type(const Type& type);
  void external_data(const Tensor& tensor);
  const std::string& text_of(Dim dim);

  EncodedModel& encoded_;
  wire::Writer& out_;
  std::string data_name_;
  ByStorage<std::uint64_t> offsets_;
  std::uint64_t data_size_ = 0;
  boost::unordered_flat_map<Dim, std::string, std::hash<Dim>> dim_texts_;
};

}  // namespace suture

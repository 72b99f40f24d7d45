#pragma once

#include <onnx/onnx_pb.h>

#include <boost/unordered/unordered_flat_map.hpp>

#include "formats/onnx/external_data.hpp"
#include "formats/onnx/skeleton.hpp"
#include "ir/graph.hpp"

// Only the reader's own files include this, since it brings in protobuf.
namespace suture {

/// Reads the messages that hold no graph: tensors, types and attributes.
class ValueDecoder {
 public:
  ValueDecoder(const File& file, const Skeleton& skeleton, ExternalData& external, FaultLog& log)
      : file_(file), skeleton_(skeleton), external_(external), log_(log) {}

  const File& file() const { return file_; }
  FaultLog& log() const { return log_; }

  /// Throws unless `bytes` are a whole `proto`.
  void parse(std::string_view bytes, google::protobuf::MessageLite& proto) const;

  Tensor tensor(const onnx::TensorProto& proto);
  Type type(const onnx::ValueInfoProto& proto);
  /// `declared` is the parameter that it is for, or null.
  AttributeValue attribute(const onnx::AttributeProto& proto, const Parameter* declared);

 private:
  Type type(const onnx::TypeProto& proto, bool& has_negative);
  Dim dim(const onnx::TensorShapeProto::Dimension& proto, bool& has_negative);
  Tensor stored_tensor(const onnx::TensorProto& proto, DType dtype, Ints shape);

  const File& file_;
  const Skeleton& skeleton_;
  ExternalData& external_;
  FaultLog& log_;
  boost::unordered_flat_map<std::string, Dim> symbols_;
};

template <class Proto>
Annotations description_of(const Proto& proto) {
  Annotations annotations{proto.doc_string(), {}, ""};
  for (const auto& entry : proto.metadata_props()) annotations.metadata.emplace_back(entry.key(), entry.value());
  return annotations;
}

/// Null for annotations that say nothing.
std::shared_ptr<const Annotations> shared(Annotations annotations);
std::shared_ptr<const Annotations> annotations_of(const onnx::ValueInfoProto& proto);

}  // namespace suture

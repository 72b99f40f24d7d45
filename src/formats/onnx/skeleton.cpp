#include "formats/onnx/skeleton.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>

#include "formats/onnx/wire.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

using onnx::TensorProto;

enum class Message : std::uint8_t { model, function, graph, node, attribute, tensor };

struct Nesting {
  Message outer;
  int field;
  Message inner;
};

/// The fields through which a model's weights are reached.
constexpr auto nestings = std::to_array<Nesting>({
    {Message::model, onnx::ModelProto::kGraphFieldNumber, Message::graph},
    {Message::model, onnx::ModelProto::kFunctionsFieldNumber, Message::function},
    {Message::function, onnx::FunctionProto::kNodeFieldNumber, Message::node},
    {Message::graph, onnx::GraphProto::kNodeFieldNumber, Message::node},
    {Message::graph, onnx::GraphProto::kInitializerFieldNumber, Message::tensor},
    {Message::node, onnx::NodeProto::kAttributeFieldNumber, Message::attribute},
    {Message::attribute, onnx::AttributeProto::kTFieldNumber, Message::tensor},
    {Message::attribute, onnx::AttributeProto::kGFieldNumber, Message::graph},
});

/// Packed floats and doubles are laid out as raw data is.
bool holds_raw_bytes(Message message, int field) {
  return message == Message::tensor &&
         (field == TensorProto::kRawDataFieldNumber || field == TensorProto::kFloatDataFieldNumber ||
          field == TensorProto::kDoubleDataFieldNumber);
}

class Skimmer {
 public:
  explicit Skimmer(std::shared_ptr<const File> file) : file_(std::move(file)) {}

  Skeleton skim() && {
    fields(Message::model, 0, file_->size(), 0);
    return {std::move(out_).take(), std::move(weights_)};
  }

 private:
  /// Valid until the next call.
  std::string_view view(std::uint64_t offset, std::uint64_t length) {
    constexpr std::uint64_t window_bytes = 8192;
    if (offset < window_start_ || offset + length > window_start_ + window_.size()) {
      window_start_ = offset;
      window_ = file_->read(offset, std::min(std::max(length, window_bytes), file_->size() - offset));
    }
    return std::string_view(window_).substr(offset - window_start_, length);
  }

  wire::Header header_at(std::uint64_t offset, std::uint64_t end, Message message) {
    const std::uint64_t available = std::min<std::uint64_t>(end - offset, wire::max_header_bytes);
    const auto header = wire::read_header(view(offset, available));
    if (header && header->payload_size <= end - offset - header->size) return *header;
    if (message == Message::model && (header || available < wire::max_header_bytes)) {
      const std::string expected = header ? fmt::format(" of at least {}", offset + header->payload_size) : "";
      fail(Status::file, "{} is cut short: it has {} bytes{}. Fetch or save it again.", file_->path(), end, expected);
    }
    fail_as_damaged(*file_, fmt::format("what begins at byte {} is no part of a model", offset));
  }

  void fields(Message message, std::uint64_t offset, std::uint64_t end, int depth) {
    if (message == Message::graph && ++depth > max_graph_depth) {
      fail(Status::file, "{} nests graphs more than {} deep, which no runtime loads", file_->path(), max_graph_depth);
    }
    while (offset < end) {
      const wire::Header header = header_at(offset, end, message);
      const std::uint64_t payload = offset + header.size;
      const std::uint64_t next = payload + header.payload_size;
      const bool is_large = header.payload_size > wire::max_small_bytes;
      const auto* const nesting = !is_large ? nestings.end() : std::ranges::find_if(nestings, [&](const Nesting& way) {
        return way.outer == message && way.field == header.number;
      });
      if (nesting != nestings.end()) {
        out_.message(header.number, [&] { fields(nesting->inner, payload, next, depth); });
      } else if (is_large && holds_raw_bytes(message, header.number)) {
        leave_in_file({header.number, {file_, payload, header.payload_size}});
      } else {
        out_.fields(view(offset, next - offset));
      }
      offset = next;
    }
  }

  void leave_in_file(Skeleton::Weight weight) {
    out_.message(TensorProto::kExternalDataFieldNumber, [&] {
      out_.bytes(onnx::StringStringEntryProto::kKeyFieldNumber, Skeleton::key);
      out_.bytes(onnx::StringStringEntryProto::kValueFieldNumber, std::to_string(weights_.size()));
    });
    weights_.push_back(std::move(weight));
  }

  std::shared_ptr<const File> file_;
  std::string window_;
  std::uint64_t window_start_ = 0;
  wire::Writer out_;
  std::vector<Skeleton::Weight> weights_;
};

}  // namespace

Skeleton read_skeleton(const std::shared_ptr<const File>& file) { return Skimmer(file).skim(); }

void fail_as_damaged(const File& file, std::string_view detail) {
  fail(Status::file, "{} is damaged: {}. Fetch or save it again.", file.path(), detail);
}

}  // namespace suture

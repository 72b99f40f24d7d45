// Changes one field of a protobuf message, at any depth, and mends the lengths of the messages around it.

#include <algorithm>
#include <vector>

#include "formats/onnx/wire.hpp"
#include "mutation.hpp"

namespace suture::fuzz {
namespace {

constexpr std::size_t highest_field_number = 26;

struct Field {
  wire::Header header;
  std::string_view bytes;

  std::string_view payload() const { return bytes.substr(header.size); }
};

/// None if it is no message.
std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  while (!message.empty()) {
    const auto header = wire::read_header(message);
    if (!header || header->payload_size > message.size() - header->size) return {};
    fields.push_back({*header, message.substr(0, header->size + header->payload_size)});
    message.remove_prefix(fields.back().bytes.size());
  }
  return fields;
}

/// Often the one that a random byte lies in: the graph is one field among many small ones.
const Field& choose(const std::vector<Field>& fields, std::string_view message, Dice& dice) {
  if (dice.one_in(2)) return dice.among(fields);
  const char* byte = &dice.among(message);
  return *std::ranges::find_if(fields, [&](const Field& field) { return byte < field.bytes.end(); });
}

/// A message or a string from anywhere in `message`. Copying these rewires nodes and nests graphs.
std::string_view any_part(std::string_view message, Dice& dice) {
  const std::vector<Field> fields = fields_of(message);
  if (fields.empty() || dice.one_in(8)) return message;
  const Field& field = choose(fields, message, dice);
  return field.header.is_delimited ? any_part(field.payload(), dice) : message;
}

std::string mutate_message(std::string_view message, std::string_view whole, Dice& dice) {
  const std::vector<Field> fields = fields_of(message);
  if (fields.empty() || dice.one_in(32)) return mutate_bytes(message);
  const Field& chosen = choose(fields, message, dice);
  const int any_number = 1 + static_cast<int>(dice.below(highest_field_number));
  wire::Writer out;
  out.fields({message.begin(), chosen.bytes.begin()});
  switch (dice.below(24)) {
    case 0: break;
    case 1: out.fields(dice.among(fields).bytes); break;
    case 2: out.bytes(chosen.header.number, any_part(whole, dice)); break;
    case 3:
      out.fields(dice.among(fields).bytes);
      out.fields(chosen.bytes);
      break;
    case 4:
      out.fields(chosen.bytes);
      out.bytes(any_number, any_part(whole, dice));
      break;
    case 5:
      out.fields(chosen.bytes);
      out.integer(any_number, dice.integer());
      break;
    case 6: out.bytes(chosen.header.number, mutate_bytes("")); break;
    default:
      if (chosen.header.is_delimited) {
        out.bytes(chosen.header.number, mutate_message(chosen.payload(), whole, dice));
      } else {
        out.integer(chosen.header.number, dice.integer());
      }
  }
  out.fields({chosen.bytes.end(), message.end()});
  return std::move(out).take();
}

}  // namespace

std::string mutate(std::string_view input, Dice& dice) { return mutate_message(input, input, dice); }

}  // namespace suture::fuzz

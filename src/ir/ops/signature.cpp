#include "ir/ops/signature.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace suture {

std::optional<std::size_t> Signature::input_index(std::string_view parameter) const {
  const auto found = std::ranges::find(inputs, parameter, &Parameter::name);
  if (found == inputs.end()) return std::nullopt;
  return found - inputs.begin();
}

const Parameter* Signature::attribute(std::string_view parameter) const {
  const auto found = std::ranges::find(attributes, parameter, &Parameter::name);
  return found == attributes.end() ? nullptr : &*found;
}

const Parameter* Signature::input_at(std::size_t index) const {
  if (index < inputs.size()) return &inputs[index];
  return !inputs.empty() && inputs.back().variadic ? &inputs.back() : nullptr;
}

const Signature& open_signature(std::string_view domain, std::string_view op_type, std::string_view overload) {
  static std::mutex mutex;
  static std::map<std::tuple<std::string, std::string, std::string>, Signature, std::less<>> interned;
  const std::scoped_lock lock(mutex);
  const std::tuple key(domain, op_type, overload);
  if (const auto found = interned.find(key); found != interned.end()) return found->second;
  Signature& signature = interned[{std::string(domain), std::string(op_type), std::string(overload)}];
  signature.domain = domain;
  signature.op_type = op_type;
  signature.overload = overload;
  signature.name = domain.empty() ? std::string(op_type) : fmt::format("{}::{}", domain, op_type);
  return signature;
}

const Signature& open_signature(std::string_view name) {
  const std::size_t separator = name.find("::");
  if (separator == std::string_view::npos) return open_signature("", name);
  return open_signature(name.substr(0, separator), name.substr(separator + 2));
}

}  // namespace suture

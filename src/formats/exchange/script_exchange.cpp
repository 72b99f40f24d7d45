// The files hold CBOR, which unlike JSON has infinities, and strings that are not UTF-8.

#include "formats/exchange/script_exchange.hpp"

#include <nlohmann/json.hpp>

#include "support/pending_file.hpp"

namespace suture::exchange {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Literal, kind, integer, real, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ListedNode, op, has_schema, overload, inputs, outputs, blocks, source, literal)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Listing, inputs, nodes, outputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Method, path, function, parameters, body, types)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, position, code, rule, inputs, outputs, blocks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, steps, outputs)

namespace {

using Json = nlohmann::json;

void write(const Json& json, const std::string& path) {
  std::string bytes;
  Json::to_cbor(json, bytes);
  PendingFile file(path);
  file.append(bytes);
  file.commit();
}

Json read(const std::string& path) {
  const std::shared_ptr<const File> file = File::open(path);
  return Json::from_cbor(file->read(0, file->size()));
}

}  // namespace

void write_methods(const std::vector<Method>& methods, const std::string& path) { write(Json(methods), path); }

std::vector<Method> read_methods(const std::string& path) { return read(path).get<std::vector<Method>>(); }

void write_plans(const Plans& plans, const std::string& path) { write(Json(plans), path); }

Plans read_plans(const std::string& path) { return read(path).get<Plans>(); }

}  // namespace suture::exchange

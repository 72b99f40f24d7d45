#include "bindings.hpp"
#include "suture/graph/errors.hpp"

namespace suture::python {
namespace {

/// The exceptions are classes of the package, so that they can be documented, subclassed and pickled.
void raise(const char* type_name, const Error& error, const Report& report = {}) {
  const nb::object made =
      nb::module_::import_("suture._errors")
          .attr("from_native")(type_name, std::string(error.what()), nb::cast(report, nb::rv_policy::copy));
  PyErr_SetObject(made.type().ptr(), made.ptr());
}

const char* type_for(Status status) {
  return status == Status::usage ? "UsageError" : status == Status::file ? "FileError" : "ModelError";
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const graph::StaleHandle& error) {
    raise("StaleHandleError", error);
  } catch (const graph::Decline& error) {
    raise("Decline", error);
  } catch (const graph::Failure& error) {
    raise(type_for(error.status()), error, error.report());
  } catch (const Error& error) {
    raise(type_for(error.status()), error);
  }
}

}  // namespace
}  // namespace suture::python

NB_MODULE(_core, module) {
  using namespace suture::python;
  // Models that a script still holds when it exits are no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = SUTURE_VERSION;
  bind_results(module);
  bind_handles(module);
  bind_rules(module);
  bind_model(module);
  bind_torch(module);
  bind_edits(module);
  bind_verify(module);
}

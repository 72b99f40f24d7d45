#include <csignal>
#include <new>

#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "run/onnx_worker.hpp"
#include "support/temporary_folder.hpp"

int main(int argument_count, char** arguments) {
  using namespace suture;
  using namespace suture::cli;
  // A full quota is then a failed write, which is reported and cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  if (const auto served = serve_if_onnx_worker({arguments, arguments + argument_count}))
    return static_cast<int>(*served);
  TemporaryFolder::remove_all_on_interrupt();
  Status status = Status::model;
  try {
    Program program;
    add_export(program);
    add_fix(program);
    add_infer(program);
    add_simplify(program);
    add_check(program);
    add_rewrite(program);
    add_edit(program);
    add_verify(program);
    add_diff(program);
    add_draw(program);
    add_show(program);
    add_targets(program);
    status = program.run(argument_count, arguments);
  } catch (const Error& error) {
    print_error(error.what());
    status = error.status();
  } catch (const std::bad_alloc&) {
    print_error("out of memory. Nothing was written; run it with more memory, or on a smaller part of the model.");
  } catch (const std::exception& error) {
    print_error(std::string("internal error: ") + error.what() +
                "\nThis is a bug in suture; please report it with the model.");
  }
  return static_cast<int>(status);
}

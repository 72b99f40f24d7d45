#pragma once

#include "cli/program.hpp"

// Each of these is in the file of its name.
namespace suture::cli {

void add_check(Program& program);
void add_diff(Program& program);
void add_draw(Program& program);
void add_edit(Program& program);
void add_export(Program& program);
void add_fix(Program& program);
void add_infer(Program& program);
void add_rewrite(Program& program);
void add_simplify(Program& program);
void add_show(Program& program);
void add_targets(Program& program);
void add_verify(Program& program);

}  // namespace suture::cli

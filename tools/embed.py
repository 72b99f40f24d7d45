"""Write C++ that holds text files.

embed.py text OUT.cpp NAME FILE           defines the string_view NAME
embed.py rules OUT.cpp PHASE FILE...      registers rule files for a phase
embed.py targets OUT.cpp FOLDER FILE...   registers target files by their paths in the folder
"""

import os
import sys
from pathlib import Path


def literal(path: Path) -> str:
    return f'R"embedded({path.read_text(encoding="utf-8")})embedded"'


def text_source(name: str, paths: list[Path]) -> str:
    (path,) = paths
    return f"""#include <string_view>
namespace suture {{
static constexpr char text[] = {literal(path)};
extern const std::string_view {name}{{text, sizeof(text) - 1}};
}}
"""


def rules_source(phase: str, paths: list[Path]) -> str:
    files = "".join(f'  {{Phase::{phase}, "{path.name}", {literal(path)}}},\n' for path in paths)
    return f"""#include "rewrite/built_in.hpp"
namespace suture {{
static const BuiltInRuleFile files[] = {{
{files}}};
}}
"""


def targets_source(folder: str, paths: list[Path]) -> str:
    files = "".join(f'  {{"{os.path.relpath(path, folder)}", {literal(path)}}},\n' for path in paths)
    return f"""#include "passes/targets/catalog.hpp"
namespace suture {{
static const BuiltInTargetFile files[] = {{
{files}}};
}}
"""


def main() -> None:
    kind, out, name, *files = sys.argv[1:]
    paths = [Path(file) for file in files]
    source = {"text": text_source, "rules": rules_source, "targets": targets_source}[kind](name, paths)
    Path(out).write_text(source, encoding="utf-8")


if __name__ == "__main__":
    main()

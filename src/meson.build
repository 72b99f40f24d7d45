torch_schemas = custom_target(
  output: 'torch_schemas.txt',
  command: [python, files('../tools/torch_schemas.py'), '@OUTPUT@'],
)
embedded = []
texts = {
  'torch_schemas': torch_schemas,
  'report_style': 'inspect/report/page.css',
  'runtimes_script': '../python/suture/_runtimes.py',
}
foreach name, text : texts
  embedded += custom_target(input: text, output: name + '.cpp', command: [python, embed, 'text', '@OUTPUT@', name, '@INPUT@'])
endforeach

# ONNX Runtime is not linked but loaded on first use, so that commands which do not need it start fast. The
# library is that of the Python package, which conda-forge has in a newer CPU build than onnxruntime-cpp.
cpp.has_header('onnxruntime/core/session/onnxruntime_c_api.h', required: true)
runtime = configuration_data()
runtime_library = run_command(python, files('../tools/runtime_library.py'), check: true).stdout().strip()
runtime.set_quoted('SUTURE_ONNXRUNTIME_AT_BUILD', runtime_library)
configure_file(output: 'onnxruntime_at_build.hpp', configuration: runtime)

# Its loops must become vector code in every build, which a comparison that may trap prevents.
numeric = static_library(
  'numeric',
  run_command(find_sources, 'numeric', check: true).stdout().split(),
  include_directories: includes,
  # With aliases, Clang 22 leaves out the constructors that only the clones of a function call.
  cpp_args: ['-fno-trapping-math', '-Xclang', '-mno-constructor-aliases'],
  override_options: ['optimization=3'],
)

core_paths = [
  'support',
  'ir',
  'diagnostics',
  'target',
  'formats',
  'analysis',
  'rewrite',
  'run',
  'torchscript/client.cpp',
  'torchscript/written_constants.cpp',
  'torchscript/rewriting',
  'pipeline',
  'verify',
  'inspect',
  'commands',
]
layer = {'include_directories': includes, 'dependencies': [fmt, json, onnx, zip, system], 'cpp_pch': precompiled / 'core.hpp'}
core = static_library('core', run_command(find_sources, core_paths, check: true).stdout().split(), embedded, kwargs: layer)

# The program needs neither of these two.
graph_api = static_library(
  'handles',
  run_command(find_sources, 'handles', check: true).stdout().split(),
  override_options: less_optimized,
  kwargs: layer,
)
torch_verbs = static_library(
  'torch-verbs',
  run_command(find_sources, 'torchscript/helper', check: true).stdout().split(),
  kwargs: layer,
)

torch_schemas = custom_target(
  output: 'torch_schemas.txt',
  # Without -E, pip's isolated builds would hide PyTorch.
  command: [python, '-E', files('../tools/torch_schemas.py'), '@OUTPUT@'],
)
embedded = {}
texts = {
  'torch_schemas': torch_schemas,
  'report_style': 'inspect/report/page.css',
  'runtimes_script': '../python/suture/_runtimes.py',
}
foreach name, text : texts
  source = custom_target(input: text, output: name + '.cpp', command: [python, embed, 'text', '@OUTPUT@', name, '@INPUT@'])
  embedded += {name: source}
endforeach

# So that the program finds the environment's Graphviz without the environment being active.
dot = find_program('dot', required: false)
graphviz = configuration_data()
graphviz.set_quoted('SUTURE_DOT_AT_BUILD', dot.found() ? dot.full_path() : 'dot')
configure_file(output: 'graphviz_at_build.hpp', configuration: graphviz)

# ONNX Runtime is not linked but loaded on first use, so that commands which do not need it start fast. The
# library is that of the Python package, which conda-forge has in a newer CPU build than onnxruntime-cpp.
cpp.has_header('onnxruntime/core/session/onnxruntime_c_api.h', required: true)
runtime = configuration_data()
runtime_library = run_command(python, '-E', files('../tools/runtime_library.py'), check: true).stdout().strip()
runtime.set_quoted('SUTURE_ONNXRUNTIME_AT_BUILD', runtime_library)
configure_file(output: 'onnxruntime_at_build.hpp', configuration: runtime)

# From the lowest layer to the highest.
parts = {
  'support': {},
  # Its loops must become vector code in every build, which a comparison that may trap prevents.
  'numeric': {'options': ['optimization=3'], 'arguments': ['-fno-trapping-math']},
  'ir': {'generated': embedded['torch_schemas']},
  'diagnostics': {},
  'target': {},
  'formats': {},
  'analysis': {},
  'rewrite': {},
  'run': {'generated': embedded['runtimes_script']},
  'torchscript': {'paths': ['torchscript/client.cpp', 'torchscript/written_constants.cpp', 'torchscript/rewriting']},
  'pipeline': {},
  'verify': {},
  'inspect': {'generated': embedded['report_style']},
  'commands': {},
  # The program needs neither of these two.
  'handles': {'options': less_optimized},
  'torch-verbs': {'paths': 'torchscript/helper'},
}
foreach name, part : parts
  built = static_library(
    name,
    run_command(find_sources, part.get('paths', name), check: true).stdout().split(),
    part.get('generated', []),
    include_directories: includes,
    dependencies: [fmt, json, onnx, zip, dependency('dl')],
    cpp_args: part.get('arguments', []),
    override_options: part.get('options', []),
  )
  if name == 'handles'
    graph_api = built
  elif name == 'torch-verbs'
    torch_verbs = built
  else
    layers += {name: built}
  endif
endforeach

py = import('python').find_installation('python3', modules: 'nanobind', pure: false, required: get_option('python'))
if not py.found()
  subdir_done()
endif

nanobind_root = run_command(py, '-c', 'import nanobind; print(nanobind.__path__[0])', check: true).stdout().strip()
nanobind_headers = declare_dependency(
  compile_args: ['-isystem' + nanobind_root / 'include', '-isystem' + nanobind_root / 'ext/robin_map/include'],
  dependencies: py.dependency(include_type: 'system'),
)
nanobind = static_library(
  'nanobind',
  nanobind_root / 'src/nb_combined.cpp',
  cpp_args: '-fno-strict-aliasing',
  dependencies: nanobind_headers,
  gnu_symbol_visibility: 'hidden',
  override_options: less_optimized + ['warning_level=0'],
)

core_exports = files('bindings/exports.map')
core = py.extension_module(
  '_core',
  run_command(find_sources, 'bindings', check: true).stdout().split(),
  cpp_args: version_argument,
  dependencies: [suture, nanobind_headers],
  link_with: [graph_api, torch_verbs, nanobind],
  link_args: '-Wl,--version-script=' + core_exports[0].full_path(),
  link_depends: core_exports,
  override_options: less_optimized,
  subdir: 'suture',
  install: true,
  install_tag: 'python-runtime',
)

core_stub = custom_target(
  output: '_core.pyi',
  command: [py, '-m', 'nanobind.stubgen', '--quiet', '-i', '@OUTDIR@', '-m', '_core', '-o', '@OUTPUT@'],
  depends: core,
  install: true,
  install_dir: py.get_install_dir() / 'suture',
  install_tag: 'python-runtime',
)

py.install_sources('_suture_command.py')
# That starts this.
command = custom_target(
  input: program,
  output: '_command',
  command: ['cp', '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: py.get_install_dir() / 'suture',
  install_tag: 'python-runtime',
)
alias_target('python-package', core, core_stub, command)

install_subdir(
  'suture',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  # ./dev links these into the folder.
  exclude_files: [import('fs').name(core.full_path()), '_core.pyi', '_command'],
  exclude_directories: ['__pycache__', '_export/__pycache__', '_torch/__pycache__'],
)

# ./dev installs nanobind only when a command needs the Python package.
py = import('python').find_installation('python3', modules: 'nanobind', pure: false, required: false)
if not py.found()
  subdir_done()
endif

nanobind_root = run_command(py, '-c', 'import nanobind; print(nanobind.__path__[0])', check: true).stdout().strip()
nanobind_headers = ['-isystem' + nanobind_root / 'include', '-isystem' + nanobind_root / 'ext/robin_map/include']
exports = files('bindings/exports.map')
package_folder = py.get_install_dir() / 'suture'

# The compiler's arguments for each module, by the end of its file's name.
own_suffix = py.get_variable('EXT_SUFFIX').substring(1)
abis = {own_suffix: ['-isystem' + py.get_path('include')]}
if get_option('stable_abi_headers') != ''
  abis += {'abi3.so': ['-isystem' + get_option('stable_abi_headers'), '-DPy_LIMITED_API=0x030C0000']}
endif

modules = {}
foreach suffix, abi : abis
  nanobind = static_library(
    'nanobind-' + suffix.split('.')[0],
    nanobind_root / 'src/nb_combined.cpp',
    cpp_args: [abi, nanobind_headers, '-fno-strict-aliasing'],
    gnu_symbol_visibility: 'hidden',
    override_options: less_optimized + ['warning_level=0'],
    build_by_default: false,
  )
  module = shared_module(
    '_core',
    run_command(find_sources, 'bindings', check: true).stdout().split(),
    name_prefix: '',
    name_suffix: suffix,
    cpp_args: [abi, nanobind_headers, version_argument],
    cpp_pch: 'bindings/bindings.hpp',
    dependencies: suture,
    link_with: [graph_api, torch_verbs, nanobind],
    link_args: '-Wl,--version-script=' + exports[0].full_path(),
    link_depends: exports,
    override_options: less_optimized,
    build_by_default: suffix == own_suffix,
    install: suffix == own_suffix,
    install_dir: package_folder,
  )
  modules += {suffix: module}
endforeach

stub = custom_target(
  output: '_core.pyi',
  command: [py, '-m', 'nanobind.stubgen', '--quiet', '-i', '@OUTDIR@', '-m', '_core', '-o', '@OUTPUT@'],
  depends: modules[own_suffix],
  install: true,
  install_dir: package_folder,
)

py.install_sources('_suture_command.py')
# That starts this.
command = custom_target(
  input: program,
  output: '_command',
  command: ['cp', '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: package_folder,
)
alias_target('python-package', stub, command)

install_subdir(
  'suture',
  install_dir: py.get_install_dir(),
  # ./dev links these into the folder.
  exclude_files: ['_core.' + own_suffix, '_core.pyi', '_command'],
  exclude_directories: ['__pycache__', '_export/__pycache__', '_torch/__pycache__'],
)

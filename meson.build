project(
  'suture',
  'cpp',
  version: '0.2.0',
  meson_version: '>=1.10',
  default_options: [
    'cpp_std=c++20',
    'warning_level=2',
    'werror=true',
    'optimization=2',
    'debug=false',
    'b_ndebug=true',
    # The library finds suture-torch in ../bin.
    'libdir=lib',
    'pkgconfig.relocatable=true',
  ],
)

cpp = meson.get_compiler('cpp')
python = find_program('python3')
embed = files('tools/embed.py')

# Aggregates here have defaults for the members that an initializer leaves out.
add_project_arguments('-Wno-missing-field-initializers', language: 'cpp')
# The code is position-independent for the library's sake; without this, calls within one file could not be inlined.
add_project_arguments('-fno-semantic-interposition', '-fvisibility-inlines-hidden', language: 'cpp')
# libgcc converts float16 only from GCC 12 on, which old systems lack.
add_project_link_arguments('--rtlib=compiler-rt', '--unwindlib=libgcc', language: 'cpp')
includes = include_directories('include', 'src', '.')
# A precompiled header then holds the templates that it uses, and can come from the compiler cache.
add_project_arguments('-fpch-instantiate-templates', '-Xclang', '-fno-pch-timestamp', language: 'cpp')
precompiled = meson.project_source_root() / 'tools/precompiled'

system = [dependency('dl'), dependency('threads')]
fmt = dependency('fmt', include_type: 'system')
json = dependency('nlohmann_json', include_type: 'system')
zip = dependency('libzip', include_type: 'system')
mimalloc = dependency('mimalloc', include_type: 'system')
cli11 = dependency('CLI11', include_type: 'system')
# ONNX's headers call into protobuf and Abseil.
protobuf = dependency('protobuf', include_type: 'system').partial_dependency(link_args: true)
onnx = declare_dependency(
  compile_args: ['-DONNX_ML=1', '-DONNX_NAMESPACE=onnx'],
  dependencies: [cpp.find_library('onnx'), cpp.find_library('onnx_proto'), protobuf],
)
cpp.has_header('boost/version.hpp', required: true)
cpp.has_header('range/v3/version.hpp', required: true)

# Lists the C++ files under the folders given to it, so that a new file needs no entry here. ./dev configures again
# when one comes or goes.
find_sources = [find_program('sh'), '-c', 'find "$@" -name "*.cpp" | LC_ALL=C sort', 'sh']
# For code that is large and takes little of the running time, so that it builds sooner.
less_optimized = get_option('optimization') == '0' ? [] : ['optimization=1']
version_argument = '-DSUTURE_VERSION="@0@"'.format(meson.project_version())

subdir('src')
subdir('passes')

# Linked whole, because passes and files of rules register themselves and nothing else refers to them.
suture = declare_dependency(link_whole: [numeric, core, passes], include_directories: includes, dependencies: [fmt, onnx, zip, system])

program = executable(
  'suture',
  run_command(find_sources, 'src/cli', check: true).stdout().split(),
  cpp_args: version_argument,
  cpp_pch: precompiled / 'core.hpp',
  dependencies: [suture, cli11, json, mimalloc],
  install: true,
)
torch_helper = executable(
  'suture-torch',
  'src/torchscript/libtorch/main.cpp',
  override_options: less_optimized,
  include_directories: includes,
  link_with: [torch_verbs, core],
  dependencies: [fmt, onnx, zip, cpp.find_library('torch_cpu'), cpp.find_library('c10')],
  install: true,
)
alias_target('programs', program, torch_helper)

library_exports = files('src/handles/exports.map')
library = shared_library(
  'suture',
  link_whole: graph_api,
  dependencies: suture,
  link_args: ['-Wl,--version-script=' + library_exports[0].full_path(), '-Wl,-Bsymbolic-functions'],
  link_depends: library_exports,
  version: meson.project_version(),
  install: true,
)
install_subdir('include/suture', install_dir: get_option('includedir'))
# The library needs the C++ runtime of its dependencies, which may be newer than that of a user's compiler.
runtime_dir = fmt.get_variable('libdir')
import('pkgconfig').generate(
  name: 'suture',
  description: 'Graph rewriting for TorchScript, torch.export and ONNX models',
  libraries: ['-L${libdir}', '-Wl,-rpath,${libdir}', '-lsuture', '-L' + runtime_dir, '-Wl,-rpath,' + runtime_dir],
)

subdir('python')
subdir('tests')

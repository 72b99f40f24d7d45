# `./dev fuzz` links each target with libFuzzer. The ordinary build links it with a main that replays given inputs.
has_libfuzzer = 'fuzzer-no-link' in get_option('b_sanitize')
fuzz_support = static_library(
  'fuzz-support',
  ['exercise.cpp', 'scratch.cpp', has_libfuzzer ? 'target.cpp' : 'replay.cpp'],
  include_directories: includes,
)

# Only libFuzzer needs these. They are declared in any build, so that clang-tidy knows how to compile them.
libfuzzer_sources = files('target.cpp', 'mutation.cpp', 'onnx_mutation.cpp', 'zip_mutation.cpp')
static_library('fuzz-only', libfuzzer_sources, include_directories: includes, dependencies: zip, build_by_default: false)

mutations = {
  'onnx': 'onnx_mutation.cpp',
  'infer': 'onnx_mutation.cpp',
  'pt2': 'zip_mutation.cpp',
  'torchscript': 'zip_mutation.cpp',
  'npz': 'zip_mutation.cpp',
}
fuzzers = []
foreach name : mutations.keys() + ['pickle', 'npy', 'rules', 'target_file', 'graph_text', 'input_spec', 'literal', 'einsum']
  fuzzers += executable(
    'fuzz-' + name,
    [name + '.cpp'] + (has_libfuzzer and name in mutations ? ['mutation.cpp', mutations[name]] : []),
    include_directories: includes,
    link_with: [fuzz_support, torch_verbs, passes, core],
    link_args: has_libfuzzer ? ['-fsanitize=fuzzer'] : [],
    # These two need the passes and the targets, which register themselves.
    dependencies: name in ['einsum', 'target_file'] ? suture : [fmt, onnx, zip],
  )
endforeach
alias_target('fuzzers', fuzzers)

# `./dev fuzz` links each target with libFuzzer. The ordinary build links it with a main that replays given inputs.
has_libfuzzer = 'fuzzer-no-link' in get_option('b_sanitize')
fuzz_entry = static_library('fuzz-entry', has_libfuzzer ? 'target.cpp' : 'replay.cpp', include_directories: includes, dependencies: fmt)
fuzz_files = static_library('fuzz-files', 'exercise.cpp', 'scratch.cpp', include_directories: includes, dependencies: fmt)

# Only libFuzzer needs these. They are declared in any build, so that clang-tidy knows how to compile them.
libfuzzer_sources = files('target.cpp', 'mutation.cpp', 'onnx_mutation.cpp', 'pt2_mutation.cpp')
static_library('fuzz-only', libfuzzer_sources, include_directories: includes, dependencies: zip, build_by_default: false)

# Each links no more than it needs, since whatever it links is compiled again with the sanitizers.
fuzz_targets = {
  'onnx': {'libraries': [fuzz_files, layers['formats']], 'mutation': 'onnx_mutation.cpp'},
  'infer': {'libraries': [fuzz_files, layers['formats'], layers['analysis']], 'mutation': 'onnx_mutation.cpp'},
  'pt2': {'libraries': [fuzz_files, layers['formats']], 'mutation': 'pt2_mutation.cpp'},
  'pickle': {'libraries': [fuzz_files, layers['formats']]},
  'rules': {'libraries': [layers['rewrite'], layers['analysis']]},
  'target_file': {
    'libraries': [layers['rewrite'], layers['analysis']],
    'sources': ['../../passes/targets/parser.cpp', '../../passes/targets/defects.cpp'],
  },
  'graph_text': {'libraries': []},
  'input_spec': {'libraries': [layers['formats']]},
}

fuzzers = []
foreach name, parts : fuzz_targets
  fuzzers += executable(
    'fuzz-' + name,
    [name + '.cpp'] + parts.get('sources', []) + (has_libfuzzer and 'mutation' in parts ? ['mutation.cpp', parts['mutation']] : []),
    include_directories: includes,
    link_with: [fuzz_entry] + parts['libraries'] + [layers['diagnostics'], layers['target'], layers['ir'], layers['support']],
    link_args: has_libfuzzer ? ['-fsanitize=fuzzer'] : [],
    dependencies: [fmt, onnx, zip],
  )
endforeach
alias_target('fuzzers', fuzzers)

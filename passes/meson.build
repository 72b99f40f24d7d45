# The rule files of each phase, in the order in which their rules are tried.
rule_files = {
  'lower': [
    'lower/aten/activations.rules',
    'lower/aten/arithmetic.rules',
    'lower/aten/complex.rules',
    'lower/aten/linalg.rules',
    'lower/aten/losses.rules',
    'lower/aten/products.rules',
    'lower/aten/basics.rules',
    'lower/aten/convolution.rules',
    'lower/aten/elementary.rules',
    'lower/aten/factories.rules',
    'lower/aten/gradients.rules',
    'lower/aten/indexing.rules',
    'lower/aten/jagged.rules',
    'lower/aten/joining.rules',
    'lower/aten/logic.rules',
    'lower/aten/normalization.rules',
    'lower/aten/python.rules',
    'lower/aten/quantization.rules',
    'lower/aten/random.rules',
    'lower/aten/recurrent.rules',
    'lower/aten/reductions.rules',
    'lower/aten/sampling.rules',
    'lower/aten/sorting.rules',
    'lower/aten/special.rules',
    'lower/aten/views.rules',
    'lower/vendor/microsoft.rules',
  ],
  'legalize': [
    'legalize/equivalents.rules',
    'legalize/nonlinearities.rules',
    'legalize/formulas.rules',
    'legalize/comparisons.rules',
    'legalize/layout.rules',
    'legalize/sums.rules',
  ],
  'simplify': ['simplify/fusions.rules', 'simplify/identities.rules'],
}

pass_sources = run_command(find_sources, '.', check: true).stdout().split()
foreach phase, texts : rule_files
  pass_sources += custom_target(
    input: texts,
    output: phase + '_rules.cpp',
    command: [python, embed, 'rules', '@OUTPUT@', phase, '@INPUT@'],
  )
endforeach
pass_sources += custom_target(
  input: run_command('sh', '-c', 'find targets -name "*.target" | LC_ALL=C sort', check: true).stdout().split(),
  output: 'target_files.cpp',
  command: [python, embed, 'targets', '@OUTPUT@', meson.current_source_dir() / 'targets', '@INPUT@'],
)

passes = static_library(
  'passes',
  pass_sources,
  override_options: less_optimized,
  kwargs: layer + {'cpp_pch': precompiled / 'passes.hpp'},
)

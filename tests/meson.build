executable(
  'unit-tests',
  run_command(find_sources, '.', '-not', '-path', './fuzz/*', check: true).stdout().split(),
  dependencies: [suture, dependency('catch2-with-main', include_type: 'system')],
  override_options: ['optimization=0'],
)

subdir('fuzz')

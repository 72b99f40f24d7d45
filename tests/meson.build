folders = configuration_data()
folders.set_quoted('SUTURE_FIXTURES', meson.project_source_root() / 'fixtures')
configure_file(output: 'fixtures_folder.hpp', configuration: folders)

executable(
  'unit-tests',
  run_command(find_sources, '.', '-not', '-path', './fuzz/*', check: true).stdout().split(),
  dependencies: [suture, dependency('catch2-with-main', include_type: 'system')],
  override_options: ['optimization=0'],
)

subdir('fuzz')

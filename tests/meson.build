# ./dev installs Catch2 only when a command needs the tests.
catch2 = dependency('catch2-with-main', include_type: 'system', required: false)
if not catch2.found()
  subdir_done()
endif

folders = configuration_data()
folders.set_quoted('SUTURE_FIXTURES', meson.project_source_root() / 'fixtures')
configure_file(output: 'fixtures_folder.hpp', configuration: folders)

executable(
  'unit-tests',
  run_command(find_sources, '.', '-not', '-path', './fuzz/*', check: true).stdout().split(),
  cpp_pch: precompiled / 'tests.hpp',
  dependencies: [suture, catch2],
  override_options: ['optimization=0'],
)

subdir('fuzz')

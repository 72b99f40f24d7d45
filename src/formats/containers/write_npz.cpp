#include "formats/containers/write_npz.hpp"

#include <zip.h>

#include <cerrno>
#include <cstring>
#include <deque>

#include "support/fail.hpp"

namespace suture {
namespace {

std::string as_npy(const std::string& name, Tensor tensor) {
  if (!tensor.has_numbers() && !is_complex(tensor.dtype()))
    fail(Status::file, "NumPy has no dtype for {}: {}", name, tensor.type());
  if (tensor.dtype() == DType::bfloat16) tensor = tensor.cast(DType::float32);
  const DType dtype = tensor.dtype();
  const char kind = dtype == DType::boolean ? 'b'
                    : is_complex(dtype)     ? 'c'
                    : is_floating(dtype)    ? 'f'
                    : is_unsigned(dtype)    ? 'u'
                                            : 'i';
  const int width = bit_width(dtype) / 8;
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) sizes += fmt::format("{},", size);
  const std::string header = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}), }}\n",
                                         width == 1 ? '|' : '<', kind, width, sizes);
  const std::string version_and_length{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return "\x93NUMPY" + version_and_length + header + tensor.bytes();
}

}  // namespace

void write_npz(const std::vector<exchange::NamedTensor>& arrays, const std::string& path) {
  // libzip reads these when it closes the archive, and only then gives the file its name.
  std::deque<std::string> entries;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr),
                                                         zip_discard);
  if (!archive) fail(Status::file, "cannot write {}: {}", path, std::strerror(errno));
  const auto refuse = [&] { fail(Status::file, "cannot write {}: {}", path, zip_strerror(archive.get())); };
  for (const auto& [name, tensor] : arrays) {
    const std::string& bytes = entries.emplace_back(as_npy(name, tensor));
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    if (source != nullptr && zip_file_add(archive.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_GUESS) >= 0)
      continue;
    zip_source_free(source);
    refuse();
  }
  if (zip_close(archive.get()) != 0) refuse();
  std::ignore = archive.release();
}

}  // namespace suture

#include "formats/containers/zip.hpp"

#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/map.hpp>

#include "support/fail.hpp"

namespace suture {
namespace {

constexpr std::uint64_t max_expansion = 200;
constexpr std::uint64_t harmless_size = std::uint64_t{256} << 20;
/// What is read is also parsed, into many times its size.
constexpr std::uint64_t harmless_read = std::uint64_t{4} << 20;
/// Expansions multiply, and PyTorch compresses nothing in an inner archive.
constexpr std::uint64_t max_inner_expansion = 4;
constexpr std::uint64_t max_read = std::uint64_t{2} << 30;

/// What libzip reads from.
struct Cursor {
  FileRange range;
  std::uint64_t position = 0;
  zip_error_t error{};
};

zip_int64_t on_source_command(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
  Cursor& cursor = *static_cast<Cursor*>(state);
  switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ: {
      const auto offset = static_cast<off_t>(cursor.range.offset + cursor.position);
      const std::uint64_t wanted = std::min<std::uint64_t>(length, cursor.range.length - cursor.position);
      const ssize_t count = ::pread(cursor.range.file->descriptor(), data, wanted, offset);
      if (count < 0) zip_error_set(&cursor.error, ZIP_ER_READ, errno);
      if (count > 0) cursor.position += static_cast<std::uint64_t>(count);
      return count;
    }
    case ZIP_SOURCE_SEEK: {
      const zip_int64_t target =
          zip_source_seek_compute_offset(cursor.position, cursor.range.length, data, length, &cursor.error);
      if (target >= 0) cursor.position = static_cast<std::uint64_t>(target);
      return target < 0 ? -1 : 0;
    }
    case ZIP_SOURCE_TELL: return static_cast<zip_int64_t>(cursor.position);
    case ZIP_SOURCE_STAT: {
      auto* info = static_cast<zip_stat_t*>(data);
      info->valid |= ZIP_STAT_SIZE;
      info->size = cursor.range.length;
      return sizeof(zip_stat_t);
    }
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&cursor.error, data, length);
    default: return 0;
  }
}

struct Entry {
  zip_stat_t info{};
  std::optional<FileRange> range;

  bool is_stored() const { return info.comp_method == ZIP_CM_STORE; }
};

}  // namespace

class Zip::Archive {
 public:
  std::map<std::string, Entry, std::less<>> entries;
  std::string top_folder;

  Archive(FileRange range, bool is_inner) : cursor_{std::move(range)} {
    zip_source_t* source = zip_source_function_create(on_source_command, &cursor_, &cursor_.error);
    zip_.reset(source == nullptr ? nullptr : zip_open_from_source(source, ZIP_RDONLY, &cursor_.error));
    if (!zip_) {
      zip_source_free(source);
      fail(Status::file, "{} is cut short or damaged: its zip directory cannot be read. Fetch or save it again.",
           path());
    }
    list_entries(is_inner);
  }

  const std::string& path() const { return cursor_.range.file->path(); }
  std::uint64_t size() const { return cursor_.range.length; }

  /// An inner archive may itself have been expanded, so the file that the user named bounds its entries too.
  void require_readable(const Entry& entry) const {
    if (entry.info.size > max_read) damaged(entry.info.name, "is over 2 GiB");
    if (entry.info.size <= harmless_read) return;
    std::error_code ignored;
    const auto packed = std::min<std::uint64_t>(entry.info.comp_size, std::filesystem::file_size(path(), ignored));
    if (entry.info.size / max_expansion > packed) fail_too_large(max_expansion);
  }

  Entry& entry(std::string_view name) {
    const auto found = entries.find(name);
    if (found == entries.end()) damaged(name, "is missing");
    return found->second;
  }

  /// Hands the entry's bytes to `take` piece by piece, and checks their number and checksum.
  void stream(const Entry& entry, const std::function<void(std::string_view)>& take) {
    const auto opened = open(entry);
    std::string piece(std::min<std::uint64_t>(entry.info.size + 1, 1 << 20), '\0');
    std::uint64_t total = 0;
    zip_int64_t count = 0;
    while ((count = zip_fread(opened.get(), piece.data(), piece.size())) > 0) {
      total += static_cast<std::uint64_t>(count);
      if (total > entry.info.size) break;
      take({piece.data(), static_cast<std::size_t>(count)});
    }
    if (count != 0 || total != entry.info.size) damaged(entry.info.name, "does not match its checksum");
  }

  /// libzip does not report where an entry's bytes begin, but reading the first of them shows it.
  FileRange locate(const Entry& entry) {
    if (entry.info.size == 0) return {cursor_.range.file, cursor_.range.offset, 0};
    char first = 0;
    const bool found = zip_fread(open(entry).get(), &first, 1) == 1;
    const std::uint64_t start = cursor_.position - 1;
    if (!found || entry.info.size != entry.info.comp_size || entry.info.size > cursor_.range.length - start) {
      damaged(entry.info.name, "runs past its end");
    }
    return {cursor_.range.file, cursor_.range.offset + start, entry.info.size};
  }

  FileRange expand(const Entry& entry) {
    const auto no_room = [&] { fail(Status::file, "cannot unpack {}: the temporary folder has no room", path()); };
    if (!expanded_) {
      std::FILE* temporary = std::tmpfile();
      if (temporary == nullptr) no_room();
      expanded_ = std::make_shared<const File>(path(), ::dup(::fileno(temporary)), expanded_size_);
      std::fclose(temporary);
    }
    const auto start = static_cast<std::uint64_t>(::lseek(expanded_->descriptor(), 0, SEEK_CUR));
    stream(entry, [&](std::string_view piece) {
      if (::write(expanded_->descriptor(), piece.data(), piece.size()) != std::ssize(piece)) no_room();
    });
    return {expanded_, start, entry.info.size};
  }

 private:
  [[noreturn]] void damaged(std::string_view name, std::string_view fault) const {
    fail(Status::file, "{} is damaged: its entry {:?} {}. Fetch or save it again.", path(), name, fault);
  }

  [[noreturn]] void fail_too_large(std::uint64_t factor) const {
    fail(Status::file,
         "{} is damaged, or holds data that expands to over {} times its size, which no model does. If you trust it, "
         "zip it again without compression.",
         path(), factor);
  }

  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> open(const Entry& entry) {
    zip_file_t* opened = zip_fopen_index(zip_.get(), entry.info.index, 0);
    if (opened == nullptr) damaged(entry.info.name, fmt::format("cannot be read ({})", zip_strerror(zip_.get())));
    return {opened, zip_fclose};
  }

  void list_entries(bool is_inner) {
    const std::uint64_t factor = is_inner ? max_inner_expansion : max_expansion;
    const std::uint64_t limit = std::max(is_inner ? 0 : harmless_size, size() * factor);
    std::vector<Entry> all;
    for (zip_int64_t index = 0; index < zip_get_num_entries(zip_.get(), 0); ++index) {
      Entry& entry = all.emplace_back();
      if (zip_stat_index(zip_.get(), index, ZIP_FL_ENC_RAW, &entry.info) != 0) damaged("", "has no name");
      if (!entry.is_stored()) expanded_size_ += std::min<std::uint64_t>(entry.info.size, limit + 1);
      if (expanded_size_ > limit) fail_too_large(factor);
    }
    std::string_view top = all.empty() ? "" : all.front().info.name;
    top = top.substr(0, top.find('/') + 1);
    const auto in_top = [&](const Entry& entry) { return std::string_view(entry.info.name).starts_with(top); };
    if (std::ranges::all_of(all, in_top)) top_folder = top;
    for (const Entry& entry : all) entries.emplace(entry.info.name + top_folder.size(), entry);
  }

  Cursor cursor_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_{nullptr, zip_discard};
  std::shared_ptr<const File> expanded_;
  std::uint64_t expanded_size_ = 0;
};

bool Zip::begins(const File& file) { return file.size() >= 4 && file.read(0, 4) == "PK\x03\x04"; }

Zip::Zip(const std::shared_ptr<const File>& file)
    : archive_(std::make_unique<Archive>(FileRange{file, 0, file->size()}, false)) {}
Zip::Zip(FileRange range) : archive_(std::make_unique<Archive>(std::move(range), true)) {}
Zip::~Zip() = default;

const std::string& Zip::path() const { return archive_->path(); }
const std::string& Zip::top_folder() const { return archive_->top_folder; }
bool Zip::contains(std::string_view name) const { return archive_->entries.contains(name); }

std::vector<std::string> Zip::names() const { return archive_->entries | ranges::views::keys | ranges::to_vector; }

std::string Zip::read(std::string_view name) const {
  const Entry& entry = archive_->entry(name);
  archive_->require_readable(entry);
  // PyTorch can be told to write no checksums.
  if (entry.is_stored() && entry.info.crc == 0) {
    const FileRange stored = range(name);
    return stored.file->read(stored.offset, stored.length);
  }
  std::string bytes;
  // The size is only what the directory claims.
  bytes.reserve(std::min<std::uint64_t>(entry.info.size, archive_->size()));
  archive_->stream(entry, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

FileRange Zip::range(std::string_view name) const {
  Entry& entry = archive_->entry(name);
  if (!entry.range) entry.range = entry.is_stored() ? archive_->locate(entry) : archive_->expand(entry);
  return *entry.range;
}

}  // namespace suture

#pragma once

#include <string>
#include <string_view>

// Keeps a process from replacing a file that it reads, under any of the file's names. MappedFile, SharedLibrary and
// OutputFile report here. Whichever of the two uses of a file comes second throws InvalidArgument.
namespace brink {

/// Until this is called the others do nothing: a program that uses the library may well rewrite its files.
void start_file_ledger();

void note_read(const std::string& path);
void forget_read(const std::string& path);
/// Says that `path` will be written, so that a clash shows before the work. It also throws if another claim has the
/// file.
void claim_output(std::string_view flag, const std::string& path);
/// For a file that is about to be written, claimed or not.
void require_unread(const std::string& path);

}  // namespace brink

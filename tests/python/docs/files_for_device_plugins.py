from support import ROOT


def write_files(folder, brink):
    (folder / "include").symlink_to(ROOT / "include")

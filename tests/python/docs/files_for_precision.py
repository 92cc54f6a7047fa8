from calibration_files import write_files

__all__ = ["write_files"]

import enum

from brink.openvino.properties._key import Key

level = Key("LOG_LEVEL")


class Level(enum.Enum):
    NO, ERR, WARNING, INFO, DEBUG, TRACE = range(-1, 5)

from brink.openvino.properties._key import Key

num = Key("NUM_STREAMS")


class Num(int):
    AUTO, NUMA = -1, -2

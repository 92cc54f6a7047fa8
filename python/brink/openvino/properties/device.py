from brink.openvino.properties._key import Key

full_name = Key("FULL_DEVICE_NAME")
priorities = Key("MULTI_DEVICE_PRIORITIES")

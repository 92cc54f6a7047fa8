"""Writes GraphDefs in text form, without TensorFlow."""


def node(name, op, *inputs, **attributes):
    fields = [f'input: "{text}"' for text in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items()]
    return "\n  ".join([f'node {{\n  name: "{name}"', f'op: "{op}"', *fields]) + "\n}\n"


def dims(shape):
    return " ".join(f"dim {{ size: {size} }}" for size in shape)


def placeholder(name, *shape, dtype="DT_FLOAT"):
    return node(name, "Placeholder", dtype=f"type: {dtype}", shape=f"shape {{ {dims(shape)} }}")


def const(name, shape, values, *controls, dtype="DT_FLOAT"):
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {dims(shape)} }} {values} }}"
    return node(name, "Const", *controls, dtype=f"type: {dtype}", value=tensor)


def save(folder, *nodes):
    (folder / "model.pbtxt").write_text("".join(nodes) + "versions { producer: 27 }\n")
    return folder / "model.pbtxt"

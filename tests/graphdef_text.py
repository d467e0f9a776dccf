"""Writes the nodes of a TensorFlow graph as text."""


def placeholder(name, *sizes, dtype="FLOAT"):
    dims = " ".join(f"dim {{ size: {size} }}" for size in sizes)
    return f"""node {{ name: "{name}" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_{dtype} }} }}
                       attr {{ key: "shape" value {{ shape {{ {dims} }} }} }} }}"""


def constant(name, tensor):
    return f"""node {{ name: "{name}" op: "Const" attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}"""


def node(name, op, *inputs, **attributes):
    attributes = {"T": "type: DT_FLOAT"} | attributes
    settings = " ".join(f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items())
    return f'node {{ name: "{name}" op: "{op}" input: {list(inputs)} {settings} }}'

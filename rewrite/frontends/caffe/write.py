"""Converts a graph to the layers of a definition, in a form that Caffe accepts."""

from collections.abc import Sequence

from rewrite.dialects.caffe.dialect import is_blob
from rewrite.dialects.caffe.layers import FIRST_BLOB, IN_PLACE, LAYERS, param_name
from rewrite.errors import InputError
from rewrite.frontends.blobs import choose_names
from rewrite.frontends.caffe.attributes import param_of, shape_field
from rewrite.frontends.caffe.prototxt import Message
from rewrite.frontends.caffe.read import Declaration, shares_memory
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import running_order
from rewrite.graph.sizes import is_static
from rewrite.graph.tensor import Tensor


class Writer:
    """Builds the fields of the definition and the blobs of the caffemodel.

    Caffe's outputs are the tops that nothing reads. So an output that is also read is copied, and other unread tops go
    to a Silence layer.
    """

    def __init__(self, model: Model, declarations: Sequence[Declaration]) -> None:
        self.fields = Message()
        self.blobs: list[tuple[str, str, list[Tensor]]] = []  # each layer's name, type and blobs
        graph, nodes = model.graph, running_order(model.graph)
        read = dict.fromkeys(value for node in nodes for value in _bottoms(node))
        constants = [value for value in dict.fromkeys([*read, *graph.outputs]) if is_blob(value)]
        values = [*graph.inputs, *constants, *(value for node in nodes for value in node.outputs)]
        copied = [value for value in graph.outputs if value in read and value not in graph.inputs]
        named = [*graph.inputs, *graph.outputs, *(value for value in model.kept.outputs if value.producer)]
        fixed = {value: None for value in named if value not in copied}
        self._tops = choose_names(model, values, _overwritten, shares_memory, fixed)
        originals = [layer.text("name") for part in declarations for layer in part.fields.messages("layer")]
        self._layer_names = Names(originals)
        originals_first = sorted(nodes, key=lambda node: node.source is None)  # weights are found by the layer's name
        names = {node: self._layer_names.claim(node.label) for node in originals_first}

        self._inputs(graph.inputs, declarations)
        for value in constants:
            param = Message([shape_field(value.shape or ())])
            self._add(self._new_layer("Parameter", [], [self._tops[value]], param), [value])
        for node in nodes:
            self._node(node, names[node])
        for value in copied:
            self._add(self._new_layer("Split", [self._tops[value]], [str(value)]))
        if unread := [self._tops[v] for v in values if v not in read and graph.sink not in v.readers]:
            self._add(self._new_layer("Silence", unread, []))
        for value in fixed:
            if self._tops[value] != value.name:
                model.note(f"The blob {value} is named {self._tops[value]}, as Caffe cannot write one name twice.")

    def _inputs(self, inputs: list[Value], declarations: Sequence[Declaration]) -> None:
        """Declare the inputs. An original declaration is kept unless one of its inputs is gone or has a new shape."""
        pending = {str(value): value for value in inputs}
        for fields, shapes in declarations:
            if all(name in pending and pending[name].shape == shape for name, shape in shapes.items()):
                self.fields += fields
                for name in shapes:
                    del pending[name]
            else:
                self._layer_names.taken -= {layer.text("name") for layer in fields.messages("layer")}
        for name, value in pending.items():
            if value.shape is None or not is_static(value.shape):
                raise InputError(f"Caffe needs a number for each size of {name}; give them with --input-shape")
            self._add(self._new_layer("Input", [], [self._tops[value]], Message([shape_field(value.shape)])))

    def _node(self, node: Node, name: str) -> None:
        bottoms = _bottoms(node)
        ends = [self._tops[value] for value in bottoms], [self._tops[value] for value in node.outputs]
        if node.source:
            self.fields += node.source.comments
            layer = _layer(name, node.op, *ends)
            layer += node.source.fields.without("name", "type", "bottom", "top")
        else:
            layer = _layer(name, node.op, *ends, param_of(node))
        self._add(layer, node.reads()[len(bottoms) :])

    def _new_layer(self, op: str, bottoms: list[str], tops: list[str], param: Message | None = None) -> Message:
        return _layer(self._layer_names.claim(tops[0] if tops else op.lower()), op, bottoms, tops, param)

    def _add(self, layer: Message, blobs: Sequence[Value] = ()) -> None:
        self.fields.append(("layer", layer))
        tensors = [value.tensor for value in blobs if value.tensor]
        if tensors and len(tensors) == len(blobs):
            self.blobs.append((layer.text("name"), layer.text("type"), tensors))


def _layer(name: str, op: str, bottoms: list[str], tops: list[str], param: Message | None = None) -> Message:
    layer = Message([("name", name), ("type", op), *(("bottom", b) for b in bottoms), *(("top", t) for t in tops)])
    return Message([*layer, (param_name(op), param)]) if param else layer


def _bottoms(node: Node) -> list[Value]:
    """The operands that are written as bottoms. The remaining operands are the layer's blobs."""
    operands = node.reads()
    if node.source:
        return operands[: len(node.source.fields.all("bottom"))]
    if node.op in FIRST_BLOB or node.op not in LAYERS:
        while len(operands) > FIRST_BLOB.get(node.op, 0) and is_blob(operands[-1]):
            operands.pop()
    return operands


def _overwritten(value: Value) -> Value | None:
    """The bottom that this value may overwrite by being computed in place, if any."""
    node = value.producer
    assert node
    slot, bottoms = node.outputs.index(value), _bottoms(node)
    if node.source:
        fields = node.source.fields
        in_place = fields.all("bottom")[slot : slot + 1] == fields.all("top")[slot : slot + 1]
    else:
        in_place = node.op in IN_PLACE
    return bottoms[slot] if in_place and not is_blob(bottoms[slot]) else None

"""Builds the graph of a definition's TEST net, with its weights."""

from itertools import dropwhile
from typing import NamedTuple

from rewrite.dialects.caffe.dialect import Unfilled
from rewrite.dialects.caffe.layers import CONVOLUTIONS, FIRST_BLOB, IN_PLACE, LAYERS
from rewrite.errors import InputError
from rewrite.frontends.blobs import Workspace
from rewrite.frontends.caffe.attributes import read_attributes
from rewrite.frontends.caffe.fillers import filler_of
from rewrite.frontends.caffe.layers import is_tested, upgraded
from rewrite.frontends.caffe.prototxt import COMMENT, Message, Word
from rewrite.frontends.caffe.weights import Weights
from rewrite.graph import sizes
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import renumber
from rewrite.graph.tensor import Tensor
from rewrite.support import limits

INPUT_FIELDS = ("input", "input_shape", "input_dim")
_DATA_LAYERS = ("Data", "ImageData", "HDF5Data", "MemoryData", "WindowData", "AnnotatedData")


class Layer(NamedTuple):
    """The source of a Caffe node: its layer as written."""

    fields: Message
    comments: Message  # the comments above the layer


class Declaration(NamedTuple):
    """The top-level fields that declare some inputs."""

    fields: Message
    shapes: dict[str, sizes.Shape | None]


class _SharedBlob(NamedTuple):
    place: int  # of its layer in the caffemodel
    blob: Value
    is_permissive: bool  # whether it may have another shape than the blob that it shares


def shares_memory(node: Node) -> bool:
    """Whether the layer's tops alias the memory of its bottom."""
    alone = len(node.inputs) == len(node.outputs) == 1
    return node.op in ("Reshape", "Flatten", "Split", "Parameter") or (alone and node.op in ("Concat", "Slice"))


class Reader:
    """Reads the layers of a definition into a model's graph."""

    def __init__(self, model: Model, weights: Weights | None) -> None:
        self.model, self.weights = model, weights
        self.declarations: list[Declaration] = []
        self.left_out: list[str] = []  # the names of the layers of other phases, stages and levels
        self._workspace = Workspace()
        self._unread: dict[str, None] = {}
        self._stored = {name: place for place, name in enumerate(weights.layer_names())} if weights else {}
        self._shared: dict[str, list[_SharedBlob]] = {}  # by param name
        self._padded: list[Value] = []  # blobs whose leading axes of 1 may come of an old header

    def read(self, definition: Message) -> None:
        graph, nodes = self.model.graph, []
        if definition.all("layer") and definition.all("layers"):
            raise InputError("it mixes `layer` with the older `layers`, which Caffe refuses")
        self._top_level_inputs(definition)
        state, comments = definition.message("state"), Message()
        for name, value in dropwhile(lambda field: field[0] == COMMENT, definition):  # skip the file's header
            if name in ("layer", "layers"):
                (fields,) = Message([(name, value)]).messages(name)
                layer = Layer(upgraded(fields) if name == "layers" else fields, comments)
                if is_tested(layer.fields, state):
                    nodes += self._layer(layer)
                else:
                    self.left_out.append(layer.fields.text("name"))
            if name == COMMENT:
                comments.append((name, value))
            else:
                comments = Message()
        self._share_params(nodes)
        for blob in (blob for blob in self._padded if blob.tensor):
            _await_shape(blob, blob.tensor)
        graph.fill(nodes, [self._workspace.read(name, "the net's output") for name in self._unread])
        self._workspace.name_earlier_versions()
        self.model.flow.insert_graph(graph)
        renumber(graph)

    def _top_level_inputs(self, definition: Message) -> None:
        dims = definition.numbers("input_dim")
        shapes = [shape.numbers("dim") for shape in definition.messages("input_shape")]
        shapes += [dims[start : start + 4] for start in range(0, len(dims), 4)]
        if len(dims) % 4:
            raise InputError("each input takes four input_dim fields")
        fields = Message(field for field in definition if field[0] in INPUT_FIELDS)
        self._declare(fields, definition.texts("input"), shapes)

    def _declare(self, fields: Message, names: list[str], given: list[list[int]]) -> None:
        if len(given) not in (0, 1, len(names)):
            raise InputError(f"there are {len(names)} inputs and {len(given)} shapes")
        if any(len(dims) > limits.RANK or max(dims, default=0) > sizes.LARGEST for dims in given):
            raise InputError(f"an input may have {limits.RANK} axes of at most {sizes.LARGEST:,}")
        shapes = [tuple(size if size > 0 else sizes.unknown() for size in dims) for dims in given]
        declaration = Declaration(fields, {**dict.fromkeys(names), **dict(zip(names, shapes * len(names)))})
        self.declarations.append(declaration)
        for name in names:
            value = Value(name, "float32", declaration.shapes[name])
            value.source = name
            self._claim(name)
            self._workspace.write(name, value, None)
            self.model.graph.inputs.append(value)

    def _layer(self, layer: Layer) -> list[Node]:
        fields = layer.fields
        op, name, bottoms, tops = fields.text("type"), fields.text("name"), fields.texts("bottom"), fields.texts("top")
        inputs: list[Value | None] = [self._workspace.read(bottom, f"layer {name}") for bottom in bottoms]
        for bottom in bottoms:
            self._unread.pop(bottom, None)
        try:
            if op == "Input" or op in _DATA_LAYERS:
                shapes = [shape.numbers("dim") for shape in fields.message("input_param").messages("shape")]
                self._declare(Message([*layer.comments, ("layer", fields)]), tops, shapes)
                return []
            if op == "Silence":  # it only keeps blobs from being outputs
                return []
            if not op:
                raise InputError("it has no type")
            if op in LAYERS and not tops:
                raise InputError("it has no top")
            attributes, nodes = read_attributes(op, fields), list[Node]()
            for part, slots in _parts(layer, op):
                node = Node("caffe", op, inputs[slots], [*map(Value, tops[slots])], attributes, name, part)
                if nodes:
                    node.inputs += nodes[0].inputs[1:]
                else:
                    self._add_blobs(node, fields)
                self._write_tops(node, bottoms[slots], tops[slots])
                nodes.append(node)
        except InputError as error:
            raise InputError(f"layer {name}: {error}") from None
        return nodes

    def _claim(self, top: str) -> None:
        if top in self._workspace.values:
            raise InputError(f"the blob {top} is written twice, which Caffe allows only in place")
        self._unread[top] = None

    def _write_tops(self, node: Node, bottoms: list[str], tops: list[str]) -> None:
        is_product = node.op == "Eltwise" and node.attributes.get("operation") == "PROD"
        for slot, (top, value) in enumerate(zip(tops, node.outputs)):
            if bottoms[slot : slot + 1] != [top]:
                self._claim(top)
            elif node.op in LAYERS and node.op not in IN_PLACE and not is_product:
                raise InputError(f"in place, Caffe's {node.op} fails or spoils its input; give it a top of its own")
            self._unread[top] = None
            value.dtype, value.source = "float32", top
            is_idle = node.op == "Dropout" and node.attributes.get("scale_train", True)
            writer = None if is_idle else f"layer {node.name}"
            self._workspace.write(top, value, writer, bottoms[0] if bottoms and shares_memory(node) else None)

    def _add_blobs(self, node: Node, fields: Message) -> None:
        place = self._stored.pop(node.name, -1)  # if two layers have one name, Caffe fills the first
        stored = self.weights.blobs(node.name) if self.weights and place >= 0 else []
        layer, bottoms = LAYERS.get(node.op), len(node.inputs)
        ranks = []
        if layer and node.attributes.keys() <= layer.kinds.keys():
            ranks = _blob_ranks(node)
            if stored and len(stored) != len(ranks):
                raise InputError(f"it takes {len(ranks)} blobs, and the caffemodel has {len(stored)} for it")
            stored = [_squeezed_to_rank(tensor, rank) for tensor, rank in zip(stored, ranks)]
            for slot in range(bottoms + len(stored), bottoms + len(ranks)):
                node.inputs.append(blob := Value(f"{node.name}/{layer.operand_name(slot)}", "float32"))
                blob.source = filler_of(node.op, slot, fields)
        for slot, tensor in enumerate(stored, bottoms):
            node.inputs.append(Value.constant(tensor, f"{node.name}/{layer.operand_name(slot) if layer else slot}"))
        blobs = node.reads()[bottoms:]
        for blob, rank in zip(blobs, ranks):
            if rank is None and blob.shape and len(blob.shape) == 4 and blob.shape[0] == 1:
                self._padded.append(blob)
        for blob, param in zip(blobs, fields.messages("param")):
            if param.text("name"):
                is_permissive = Word(param.text("share_mode", "STRICT")).meaning() in ("PERMISSIVE", 1)
                self._shared.setdefault(param.text("name"), []).append(_SharedBlob(place, blob, is_permissive))

    def _share_params(self, nodes: list[Node]) -> None:
        """Merge the params that have the same name into one blob, with the data that Caffe would load last."""
        owners: dict[Value | None, Value | None] = {}
        for uses in self._shared.values():
            owner = max(uses, key=lambda use: use.place).blob
            is_permissive, tensor = any(use.is_permissive for use in uses), owner.tensor
            for _, blob, _ in uses:
                if not (is_permissive and tensor) or blob.shape == owner.shape:
                    owners[blob] = owner
                elif blob.tensor is None:
                    _await_shape(blob, tensor)
                elif blob.tensor.nbytes == tensor.nbytes:
                    blob.tensor = tensor.reshaped(blob.tensor.shape)
                else:
                    raise InputError(f"{blob} and {owner} are shared, and have different numbers of elements")
        for node in nodes:
            node.inputs[:] = [owners.get(value, value) for value in node.inputs]


def _await_shape(blob: Value, tensor: Tensor | None) -> None:
    """Keep the numbers aside until inference has found the shape that the layer gives them."""
    blob.tensor, blob.shape, blob.source = None, None, Unfilled(None, stored=tensor)


def _parts(layer: Layer, op: str) -> list[tuple[Layer, slice]]:
    """Split a convolution with several bottoms into one layer for each. They share the same blobs."""
    bottoms, tops = layer.fields.texts("bottom"), layer.fields.texts("top")
    if op not in ("Convolution", "Deconvolution") or not 1 < len(bottoms) == len(tops):
        return [(layer, slice(None))]
    rest = layer.fields.without("bottom", "top")
    return [
        (Layer(Message([*rest, ("bottom", bottom), ("top", top)]), layer.comments), slice(slot, slot + 1))
        for slot, (bottom, top) in enumerate(zip(bottoms, tops))
    ]


def _blob_ranks(node: Node) -> list[int | None]:
    """The rank of each blob that a known layer takes, or None where only the stored blob can tell."""
    layer, bottoms = LAYERS[node.op], len(node.inputs)
    settings = {**layer.attributes, **node.attributes}
    bias: list[int | None] = [1] if settings.get("bias_term") else []
    ranks: list[int | None] = []
    match node.op:
        case op if op in CONVOLUTIONS:
            ranks = [None, *bias]
        case "InnerProduct" | "Embed":
            ranks = [2, *bias]
        case "LSTM":
            ranks = [2, 1, 2]
        case "RNN":
            ranks = [2, 1, 2, 2, 1]
        case "BatchNorm":
            ranks = [1, 1, 1]
        case "PReLU" | "Normalize":
            ranks = [0 if settings["channel_shared"] else 1]
            node.attributes = {**node.attributes, "channel_shared": settings["channel_shared"]}
        case "Scale" | "Bias" if bottoms == 2:
            ranks = [None] * len(bias)
            node.attributes = {name: value for name, value in node.attributes.items() if name != "num_axes"}
        case "Scale" | "Bias":
            ranks = [settings["num_axes"] if settings["num_axes"] >= 0 else None] * (1 + len(bias))
            node.attributes = {**node.attributes, "num_axes": settings["num_axes"]}
        case "Parameter":
            ranks = [None]
    fits = bottoms == FIRST_BLOB.get(node.op, bottoms) or (node.op in ("Scale", "Bias") and bottoms == 2)
    if not fits or not max(layer.min_operands, 1) <= bottoms + len(ranks) <= layer.max_operands:
        raise InputError(f"{node.op} cannot have {bottoms} bottoms")
    return ranks


def _squeezed_to_rank(tensor: Tensor, rank: int | None) -> Tensor:
    """Drop axes of size 1 until the tensor has this rank. Old caffemodels give every blob four axes."""
    shape = list(tensor.shape)
    while rank is not None and len(shape) > rank and 1 in shape:
        shape.remove(1)
    return tensor if len(shape) == len(tensor.shape) else tensor.reshaped(tuple(shape))

"""Converts a graph to NodeDefs. The bodies of If, Case and While become functions again."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rewrite.dialects.tensorflow.nesting import Nesting
from rewrite.dialects.tensorflow.signatures import CASES, TABLES, WHILES, signature
from rewrite.errors import InputError
from rewrite.frontends.tensorflow import messages
from rewrite.frontends.tensorflow.library import Reference
from rewrite.frontends.tensorflow.messages import FunctionDef, Message, NodeDef, encode_attribute
from rewrite.frontends.tensorflow.names import NodeNames, slot_of
from rewrite.frontends.tensorflow.tables import lacks_fill
from rewrite.frontends.tensorflow.tensors import Weights
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import reads_with_bodies, running_order

# Attributes that describe a node's arguments and results by position. Rewriting its functions invalidates them.
_POSITIONAL = ("_output_shapes", "_read_only_resource_inputs", "_num_original_outputs")
_SUMS = ("Add", "AddV2", "AddN")


class Writer:
    """Writes one graph or body. `functions` collects the bodies, and `function_names` holds the names in use."""

    def __init__(self, weights: Weights, functions: list[Message], function_names: Names) -> None:
        self.weights, self.functions, self.function_names = weights, functions, function_names
        self.names = NodeNames()
        self._messages: Any = None
        self._given: dict[Value, str] = {}  # a function's arguments, or inputs that are fed under an alias
        self._in_function = False
        self._pivots: dict[Value, str] = {}
        self._back_edges: dict[str, Node] = {}
        self._frame_anchors: dict[Node, Value] = {}  # for each node in a loop, a value of that loop that it reads

    def write_model(self, model: Model, into: Message) -> None:
        graph, self._messages = model.graph, into.node
        self.names.name_interface(model)
        for name, values in self.names.aliases.items():
            self._given |= {value: f"{name}:{slot}" for slot, value in values.items() if value in graph.inputs}
        self.names.name_all([*graph.nodes, *graph.inputs])
        self._find_loops(graph)
        self._write_constants([*graph.nodes, graph.sink, model.kept.sink], model.defaults.values())
        for value in graph.inputs:
            self._placeholder(value, model.defaults.get(value))
        self._write_nodes(graph)
        self._given = {}
        for name, values in self.names.aliases.items():
            filler = next(iter(values.values()))
            self._copy(name, [values.get(slot, filler) for slot in range(max(values) + 1)])
        self._clean_colocations()

    def write_function(
        self, body: Graph, arguments: Sequence[Value], results: Sequence[Value], aliases: Mapping[Any, int]
    ) -> str:
        """Write a body as a function, and return its name.

        `aliases` maps captured outer values to the positions of the arguments that carry them.
        """
        function = FunctionDef()
        self._messages, self._in_function = function.node_def, True
        declared = function.signature
        declared.name = self.function_names.claim(body.source.signature.name)
        declared.is_stateful = body.source.signature.is_stateful
        for slot, value in enumerate(arguments):
            self._given[value] = self.names.claim(f"argument_{slot}")
            declared.input_arg.add(name=self._given[value], type=messages.type_code(self._dtype(value)))
        self._given |= {value: declared.input_arg[slot].name for value, slot in aliases.items()}
        self.names.name_all(body.nodes)
        self._find_loops(body)
        self._write_constants([*body.nodes, body.sink])
        self._write_nodes(body)
        for slot, value in enumerate(results):
            declared.output_arg.add(name=f"result_{slot}", type=messages.type_code(self._dtype(value)))
            function.ret[f"result_{slot}"] = self._reference(value)
        for name in self._control_inputs(body.sink.control_inputs):
            declared.control_output.append(name)
            function.control_ret[name] = name
        self._clean_colocations()
        self.functions.append(function)
        return declared.name

    def _find_loops(self, graph: Graph) -> None:
        self._back_edges = {n.source.name: n for n in graph.nodes if n.source and n.op.endswith("NextIteration")}
        nesting = Nesting()
        for node in running_order(graph) if self._back_edges else ():
            nesting.record(node)
            if inner := next((value for value in node.reads() if value in nesting), None):
                self._frame_anchors[node] = inner

    def _write_constants(self, readers: Iterable[Node], others: Iterable[Value] = ()) -> None:
        """Write the constants that nodes share. A node in a loop gets copies of its own later."""
        sharing = [node for node in readers if node.op != "Const" and node not in self._frame_anchors]
        read = [value for node in sharing for value in node.inputs if value]
        constants = [value for value in dict.fromkeys([*read, *others]) if value.tensor and value not in self._given]
        self.names.name_all(constants)
        for value in constants:
            self._constant(value, self.names.of[value])

    def _write_nodes(self, graph: Graph) -> None:
        for node in running_order(graph):
            try:
                if node not in self.names.skipped:
                    self._node(node)
            except ValueError as error:
                raise InputError(f"cannot write {node}: {error}") from None

    def _start(self, name: str, op: str, source: Any = None) -> Message:
        message = self._messages.add()
        if isinstance(source, NodeDef):
            message.CopyFrom(source)
            del message.input[:]
        message.name, message.op = name, op
        return message

    def _constant(self, value: Value, name: str) -> Message:
        assert value.tensor
        message = self._start(name, "Const", value.source)
        message.attr["value"].Clear()
        self.weights.write(value.tensor, message.attr["value"].tensor)
        message.attr["dtype"].type = message.attr["value"].tensor.dtype
        return message

    def _placeholder(self, value: Value, default: Value | None) -> None:
        if value.dtype is None:
            raise InputError(f"the element type of the input {value} is unknown; cut the graph elsewhere")
        message = self._start(
            self.names.of[value], "PlaceholderWithDefault" if default else "Placeholder", value.source
        )
        message.input.extend([self._reference(default)] if default else [])
        encode_attribute(message.attr["dtype"], value.dtype, "type")
        encode_attribute(message.attr["shape"], value.shape, "shape")

    def _copy(self, name: str, values: Sequence[Value]) -> None:
        message = self._start(name, "IdentityN" if values[1:] else "Identity")
        message.input.extend(map(self._reference, values))
        dtypes = tuple(map(self._dtype, values))
        encode_attribute(message.attr["T"], dtypes if values[1:] else dtypes[0], "types" if values[1:] else "type")

    def _node(self, node: Node) -> None:
        name = self.names.of[node]
        # Any helper nodes that this one needs are written before it.
        after = [value for value in node.control_inputs if not (node.op.endswith("Exit") and _ends_iteration(value))]
        controls = [f"^{name}" for name in self._control_inputs(after)]
        if node.op == "Const" and node.inputs:
            self._constant(node.reads()[0], name).input.extend(controls)
        elif lacks_fill(node):
            self._filled_table(node, name, controls)
        elif node.op in TABLES and node.source:
            self._start(name, node.op, node.source).input.extend(controls)
        else:
            inputs = [self._operand(node, slot) for slot in range(len(node.inputs))]
            message = self._start(name, node.op, node.source)
            message.input.extend(inputs)
            if node.bodies:
                self._write_bodies(node, message)
            elif node.source is None:
                self._write_attributes(node, message)
            message.input.extend(controls)

    def _filled_table(self, node: Node, name: str, controls: list[str]) -> None:
        """Write a table that needs no set-up. Its readers wait for a fill, which does nothing once a table is fixed."""
        table = self._start(self.names.claim(f"{name}/table"), node.op, node.source)
        fill = self._start(self.names.claim(f"{name}/fill"), "LookupTableImportV2")
        fill.input.extend([table.name, *map(self._reference, node.reads())])
        for attribute, value in zip(("Tin", "Tout"), node.reads()):
            encode_attribute(fill.attr[attribute], value.dtype, "type")
        handle = self._start(name, "Identity")
        handle.input.extend([table.name, f"^{fill.name}", *controls])
        encode_attribute(handle.attr["T"], "resource", "type")

    def _operand(self, node: Node, slot: int) -> str:
        value = node.inputs[slot]
        if value is None:
            end = self._back_edges.get(Reference.parse(node.source.input[slot]).node) if node.source else None
            if end is None:
                raise ValueError("an operand is absent, or the graph was cut inside a loop")
            return self.names.of[end]
        if value.tensor and (anchor := self._frame_anchors.get(node)):
            # All of a node's inputs must be in the same loop frame. A control edge puts a constant in that frame.
            controls = [f"^{name}" for name in self._control_inputs([anchor])]
            name = self.names.claim(f"{self.names.of[node]}/constant")
            self._constant(value, name).input.extend(controls)
            return name
        if node.op in _SUMS and _is_switched(value) and node.inputs.count(value) > 1:
            # TensorFlow's optimizer makes this a product, whose constant waits for the operand's node. Waiting for a
            # Switch itself leaves the graph without a result.
            return self._pivot(value) + (":output:0" if self._in_function else "")
        return self._reference(value)

    def _write_attributes(self, node: Node, message: Message) -> None:
        dtypes, found = [self._dtype(value) for value in node.inputs if value], signature(node.op)
        derived = {}
        if found:
            derived = found.derive(dtypes, len(node.outputs))
        elif dtypes and dtypes[0]:
            derived = {"T": dtypes[0]}
        for name, value in (derived | dict(node.attributes)).items():
            encode_attribute(message.attr[name], value, found.kinds[name] if found else None)

    def _write_bodies(self, node: Node, message: Message) -> None:
        """Write a node's bodies as functions. The outer values that they capture become extra arguments."""
        inner = node.inner_nodes()
        inside = {value for each in inner for value in each.outputs}
        inside |= {value for owner in (node, *inner) for body in owner.bodies.values() for value in body.inputs}
        read = reads_with_bodies(node)[len(node.reads()) :]
        own, carried = node.inputs[1:], dict[Value | None, int]()
        if node.op in WHILES:
            own, step = node.inputs, node.bodies["body"]
            carried = {own[slot]: slot for slot, value in enumerate(step.inputs) if step.outputs[slot] is value}
        extra = [value for value in dict.fromkeys(read) if not (value in inside or value.tensor or value in carried)]
        for index, (name, body) in enumerate(node.bodies.items()):
            results = [*body.outputs, *extra] if name == "body" else body.outputs
            writer = Writer(self.weights, self.functions, self.function_names)
            function = message.attr["branches"].list.func[index] if node.op in CASES else message.attr[name].func
            function.name = writer.write_function(body, [*body.inputs, *extra], results, carried)

        message.input.extend(map(self._reference, extra))
        dtypes = tuple(self._dtype(value) for value in (*own, *extra) if value)
        encode_attribute(message.attr["T" if node.op in WHILES else "Tin"], dtypes, "types")
        if node.op in WHILES:
            shapes = [value.shape for value in node.bodies["body"].inputs] + [None] * len(extra)
            encode_attribute(message.attr["output_shapes"], shapes, "shapes")
        message.ClearField("experimental_type")
        for name in _POSITIONAL:
            message.attr.pop(name, None)

    def _dtype(self, value: Value) -> str | None:
        return self.weights.declared_type(value.tensor) if value.tensor else value.dtype

    def _reference(self, value: Value) -> str:
        if value in self._given:
            return self._given[value]
        name, slot = self.names.of[value.producer or value], slot_of(value)
        if not self._in_function:
            return f"{name}:{slot}" if slot else name
        if value.producer is None:
            return f"{name}:output:0"
        if found := signature(value.producer.op):
            port = found.result_ports(len(value.producer.outputs))[slot]
            return f"{name}:{port.name}:{slot if port.length else 0}"
        if value.producer.source is None or not isinstance(value.source, str):
            raise ValueError(f"a function must name the results of {value.producer.op}, and their names are unknown")
        return f"{name}:{value.source}"

    def _control_inputs(self, values: Iterable[Value]) -> list[str]:
        names = []
        for value in values:
            if _is_switched(value):
                names.append(self._pivot(value))
            elif value.producer in self.names.of:
                names.append(self.names.of[value.producer])
        return list(dict.fromkeys(names))

    def _pivot(self, side: Value) -> str:
        """The name of an Identity of one side of a Switch. A node can wait for that, but not for the side itself."""
        if side not in self._pivots:
            self._pivots[side] = self.names.claim(f"{self.names.of[side.producer or side]}/taken")
            self._copy(self._pivots[side], [side])
        return self._pivots[side]

    def _clean_colocations(self) -> None:
        """Drop colocation constraints that name a removed node, since TensorFlow refuses those."""
        present = {f"loc:@{message.name}".encode() for message in self._messages}
        for message in self._messages:
            if "_class" in message.attr:
                places = message.attr["_class"].list.s
                places[:] = [place for place in places if place in present]
                if not places:
                    del message.attr["_class"]


def _is_switched(value: Value) -> bool:
    return value.producer is not None and value.producer.op == "Switch"


def _ends_iteration(value: Value) -> bool:
    return value.producer is not None and value.producer.op.endswith("NextIteration")

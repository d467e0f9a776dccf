"""Builds a graph from NodeDefs."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rewrite.dialects.tensorflow.signatures import CASES, IFS, QUANTIZED, WHILES, Signature, signature
from rewrite.errors import InputError
from rewrite.frontends.tensorflow import messages
from rewrite.frontends.tensorflow.library import CONTROL, MOST_OUTPUTS, Library, Reference, invariant_slots
from rewrite.frontends.tensorflow.messages import Message
from rewrite.frontends.tensorflow.node_order import Edges, by_name, sorted_edges
from rewrite.frontends.tensorflow.tensors import Weights, storage_type
from rewrite.graph.model import Model
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import topological_sort

_LAST_PRODUCER_WITHOUT_SCALARS = 21  # up to this version, a Placeholder's shape [] means any shape
_DEQUEUES = ("IteratorGetNext", "QueueDequeueV2", "QueueDequeueManyV2", "QueueDequeueUpToV2")


class Use(NamedTuple):
    """A NodeDef with its inputs resolved."""

    message: Message
    name: str  # with the names of the calls that it was inlined from
    inputs: list[Value | None]
    after: list[Value]  # its control inputs
    slots: int  # how many outputs other nodes read


class Reader:
    """Turns NodeDefs into nodes, which are detached until `fill` puts them in a graph."""

    def __init__(self, model: Model, weights: Weights, library: Library, producer: int) -> None:
        self.model, self.weights, self.library, self.producer = model, weights, library, producer
        self.nodes: list[Node] = []  # of the graph or body that is being read

    def read_graph(self, nodes: dict[str, Message], wanted: Iterable[str] | None = None) -> dict[str, list[Value]]:
        """Read a graph's nodes, or only the `wanted` ones and their ancestors. Return each node's outputs."""
        return self._read(nodes, sorted_edges(nodes, Reference.parse, wanted=wanted), {}, "", self._top_level)

    def fill(self, graph: Graph, outputs: Sequence[Value], after: Sequence[Value]) -> None:
        """Fill a graph with the nodes that its outputs and its control inputs, `after`, depend on."""
        graph.fill((), outputs, after)
        needed = set(topological_sort([graph.sink], lambda node: node.graph is None))
        graph.fill((node for node in self.nodes if node in needed), outputs, after)

    def prepend(self, nodes: Sequence[Node]) -> None:
        """Put these nodes first, as one that was read earlier has come to read them."""
        self.nodes[:] = dict.fromkeys([*nodes, *self.nodes])

    def inline(self, function: Message, use: Use) -> list[Value]:
        """Inline a call and return its results.

        The results depend on the function's side effects, and the inlined nodes on the call's control inputs.
        """
        first = len(self.nodes)
        results, effects = self._call(function, use.inputs, f"{use.name}/")
        for node in self.nodes[first:] if use.after else ():
            node.control_inputs = [*node.control_inputs, *use.after]
        use = use._replace(inputs=list(results), after=[*effects, *use.after])
        if not results:
            return self.make("NoOp", use, {}).outputs
        return self.make("IdentityN", use, {"T": tuple(value.dtype for value in results)}).outputs

    def make(self, op: str, use: Use, attributes: Mapping[str, Any], source: Message = None) -> Node:
        """Create a node with its outputs, typed from the operator's signature if there is one."""
        found = signature(op)
        count = _count_outputs(found, use, attributes) if found else max(use.slots, 1)
        outputs = [Value(f"{use.name}:{slot}") for slot in range(count)]
        node = Node("tf", op, use.inputs, outputs, attributes, use.name, source)
        node.control_inputs = use.after
        if found:
            for value, dtype in zip(outputs, found.result_types(attributes, count)):
                value.dtype = dtype
            for read, port in zip(use.inputs, found.operand_ports(len(use.inputs))):
                if read and read.dtype is None:  # an unknown operator's result has the type that its reader expects
                    wanted = port.type if port.is_fixed else attributes.get(port.type)
                    read.dtype = QUANTIZED.get(wanted, wanted) if isinstance(wanted, str) else None
        for value, dims in zip(outputs, _dequeued_shapes(node) if op in _DEQUEUES else ()):
            value.shape = messages.symbolic(dims)
        self.nodes.append(node)
        return node

    def node(self, use: Use) -> list[Value]:
        """Read one NodeDef and return its outputs."""
        message, op = use.message, use.message.op
        if op == "Const":
            return self._constant(use)
        attributes = attributes_of(message)
        if (found := signature(op)) and not found.accepts(len(use.inputs)):
            raise InputError(f"{use.name} has {len(use.inputs)} inputs, and the operator is {found.operator}")
        if op in IFS or op in WHILES:
            names = ("then_branch", "else_branch") if op in IFS else ("cond", "body")
            functions = {name: self.library.function_in(message, name) for name in names}
            if all(functions.values()):
                return (self._if if op in IFS else self._while)(use, attributes, functions).outputs
        if op in CASES and (branches := self.library.functions_in(message, "branches")):
            return self._if(use, attributes, {f"branches/{n}": branch for n, branch in enumerate(branches)}).outputs
        return self.make(op, use, attributes, message).outputs

    def _read(
        self,
        nodes: dict[str, Message],
        edges: Edges,
        results: dict[str, list[Value]],
        prefix: str,
        convert: Callable[[Use], list[Value]],
        returned: Iterable[Reference] = (),
    ) -> dict[str, list[Value]]:
        slots: Counter[str] = Counter()
        for name, slot in (*returned, *(edge for inputs in edges.values() for edge in inputs if edge)):
            slots[name] = max(slots[name], slot + 1)
        for name, references in edges.items():
            use = Use(nodes[name], prefix + name, [], [], slots[name])
            for edge in references:
                if edge is None or edge.slot != CONTROL:
                    use.inputs.append(edge and value_of(edge, results))
                elif edge.node in nodes:
                    use.after.extend(_control_sources(results[edge.node][0]))
            results[name] = convert(use)
        return results

    def _top_level(self, use: Use) -> list[Value]:
        message, default = use.message, next(iter(use.inputs), None)
        optional = message.op == "PlaceholderWithDefault" and default is not None and default.tensor is not None
        if message.op not in ("Placeholder", "PlaceholderV2") and not optional:
            return self.node(use)
        if "dtype" not in message.attr:
            raise InputError(f"the input {use.name} has no dtype")
        dims = messages.dims_of(message.attr["shape"].shape) if "shape" in message.attr else None
        if dims == () and message.op == "Placeholder" and self.producer <= _LAST_PRODUCER_WITHOUT_SCALARS:
            dims = None
        value = Value(f"{use.name}:0", messages.type_name(message.attr["dtype"].type), messages.symbolic(dims))
        value.source = message
        self.model.graph.inputs.append(value)
        if optional and default:
            self.model.defaults[value] = default
        return [value]

    def _constant(self, use: Use) -> list[Value]:
        if "value" not in use.message.attr or not use.message.attr["value"].HasField("tensor") or use.inputs:
            raise InputError(f"the Const {use.name} must have a value and no inputs")
        stored = use.message.attr["value"].tensor
        if storage_type(stored.dtype) is None:
            return self.make("Const", use, attributes_of(use.message), use.message).outputs
        value = Value.constant(self.weights.read(stored, use.name), f"{use.name}:0")
        value.source = use.message
        if use.after:
            return self.make("Const", use._replace(inputs=[value]), {"dtype": value.dtype}, use.message).outputs
        return [value]

    def _call(
        self, function: Message, arguments: Sequence[Value | None], prefix: str
    ) -> tuple[list[Value], list[Value]]:
        """Read a function's body for these arguments. Return its results, and the values that stand for its effects."""
        declared, nodes = function.signature, by_name(function.node_def)
        self.library.check_size(declared.name)
        if len(arguments) != len(declared.input_arg) or any(p.name not in function.ret for p in declared.output_arg):
            raise InputError(f"function {declared.name} gets the wrong number of arguments, or lacks a result")
        results = {}
        for port, value in zip(declared.input_arg, arguments):
            assert value
            value.dtype = value.dtype or messages.type_name(port.type)
            results[port.name] = [value]

        def parse(text: str) -> Any:
            return self.library.reference(text, nodes)

        edges = sorted_edges(nodes, parse, results)
        returned = [parse(function.ret[port.name]) for port in declared.output_arg]
        self._read(nodes, edges, results, prefix, self.node, returned)
        texts = [text for node in function.node_def for text in node.input]
        _remember_ports([*texts, *function.ret.values()], parse, results)
        values = [value_of(reference, results) for reference in returned]
        for port, value in zip(declared.output_arg, values):
            value.dtype = value.dtype or messages.type_name(port.type)
        read = {edge.node for edge in (*returned, *(edge for inputs in edges.values() for edge in inputs)) if edge}
        kept = set(function.control_ret.values())
        effects = [
            results[name][0] for name in edges if name in kept or (name not in read and _has_effects(nodes[name].op))
        ]
        return values, [value for value in effects if value.producer]

    def _body(self, function: Message, arguments: Sequence[Value | None], fixed: Mapping[int, Value] = {}) -> Graph:
        body, outer, self.nodes = Graph(function), self.nodes, []
        results, effects = self._call(function, arguments, "")
        self.fill(body, [fixed.get(slot, value) for slot, value in enumerate(results)], effects)
        self.nodes = outer
        return body

    def _if(self, use: Use, attributes: dict[str, Any], functions: dict[str, Message]) -> Node:
        """Read an If or a Case. Its branches capture outer values directly, so its only input is what chooses one."""
        bodies = {name: self._body(function, use.inputs[1:]) for name, function in functions.items()}
        node = self.make(use.message.op, use._replace(inputs=use.inputs[:1]), attributes, use.message)
        if any(len(body.outputs) != len(attributes["Tout"]) for body in bodies.values()):
            raise InputError(f"the branches of {use.name} do not have as many results as it has")
        node.bodies = bodies
        return node

    def _while(self, use: Use, attributes: dict[str, Any], functions: dict[str, Message]) -> Node:
        """Read a While. Its bodies capture loop invariants directly, so that rules can see which are constants."""
        step, shapes = functions["body"], attributes.get("output_shapes")
        counts = {len(use.inputs), len(step.signature.input_arg), len(step.signature.output_arg)}
        if len(counts) > 1 or len(functions["cond"].signature.output_arg) != 1:
            raise InputError(f"the functions of {use.name} do not fit its inputs")
        if "output_shapes" not in use.message.attr or len(use.message.attr["output_shapes"].list.shape) not in counts:
            shapes = None
        fixed = invariant_slots(step)
        dtypes = [
            first.dtype if first and first.tensor else messages.type_name(port.type)
            for first, port in zip(use.inputs, step.signature.input_arg)
        ]
        bodies = {}
        for name, function in functions.items():
            own = [Value(port.name, dtype) for port, dtype in zip(step.signature.input_arg, dtypes)]
            for slot, value in enumerate(own):
                if shapes and slot not in fixed and value.dtype != "variant":  # a list's shape is that of its items
                    value.shape = messages.symbolic(shapes[slot])
            arguments = [use.inputs[slot] if slot in fixed else value for slot, value in enumerate(own)]
            bodies[name] = self._body(function, arguments, {slot: own[slot] for slot in fixed if name == "body"})
            bodies[name].inputs = own
        node = self.make(use.message.op, use, attributes | {"T": tuple(dtypes)}, use.message)
        node.bodies = bodies
        return node


def value_of(reference: Reference, results: Mapping[str, list[Value]]) -> Value:
    if not 0 <= reference.slot < len(results.get(reference.node, ())):
        raise InputError(f"{reference.node}:{reference.slot} is read, but no node defines it")
    return results[reference.node][reference.slot]


def attributes_of(message: Message) -> dict[str, Any]:
    stated = message.attr
    return {name: messages.decode_attribute(stated[name]) for name in sorted(stated) if name and name[0] != "_"}


def _count_outputs(found: Signature, use: Use, attributes: Mapping[str, Any]) -> int:
    try:
        count = sum(port.count(attributes) for port in found.outputs)
    except (KeyError, TypeError):
        count = -1
    if type(count) is not int or not 0 <= count <= MOST_OUTPUTS:
        raise InputError(f"the attributes of {use.name} do not give it between 0 and {MOST_OUTPUTS:,} outputs")
    return max(count, 1)


def _dequeued_shapes(node: Node) -> list[tuple[int, ...] | None]:
    """The declared shapes of what an input pipeline gives. With those, `--inputs` can take its place."""
    queue = node.reads()[0].producer
    shapes = node.attributes.get("output_shapes") or (queue and queue.attributes.get("shapes"))
    batch = (-1,) if len(node.inputs) > 1 else ()
    return [(*batch, *dims) if type(dims) is tuple else None for dims in (shapes if type(shapes) is tuple else ())]


def _has_effects(op: str) -> bool:
    found = signature(op)
    return not (found and (found.operator.pure or found.operator.removable))


def _control_sources(first: Value) -> list[Value]:
    """The values to depend on for a control edge from the node whose first output is `first`.

    A control edge from a Switch does not depend on the side taken, whereas one from its output would. So a Switch is
    represented by its inputs.
    """
    return first.producer.reads() if first.producer and first.producer.op == "Switch" else [first]


def _remember_ports(texts: Iterable[str], parse: Callable[[str], Reference], results: dict[str, list[Value]]) -> None:
    """Record the port names of unknown operators. Only the file has them, and writing a function needs them."""
    for text in texts:
        if ":" in text and not text.startswith("^"):
            value = value_of(parse(text), results)
            if value.producer and value.source is None and signature(value.producer.op) is None:
                value.source = text.partition(":")[2]

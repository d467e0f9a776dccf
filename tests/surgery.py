"""What the tests of names, regions and interface rules share."""

from support import ROOT, parse

CLASSIFIER = parse("""(float[batch,3,4,4] pixels) => (float[batch,3] logits)
    <float[2,3,1,1] w = {0.5,-1,0.25,1.5,0.75,-0.5}, float[2] b = {0.1,-0.2}, float[2,3] fc = {1,-2,0.5,-1,1.5,2}> {
    ["/body/conv"] features = Conv(pixels, w, b)
    ["/body/act"] active = Relu(features)
    ["/head/pool"] pooled = ReduceMean<axes=[2,3], keepdims=0>(active)
    ["/head/fc"] scores = MatMul(pooled, fc)
    ["/head/act"] logits = Relu(scores)
}""")


def example(name):
    return ROOT / "examples" / f"{name}.rules"


def operators(model):
    return [node.op_type for node in model.graph.node]


def signature(declarations):
    """Each input or output as `name[sizes]`."""
    return [
        f"{each.name}[{','.join(str(d.dim_param or d.dim_value or '?') for d in each.type.tensor_type.shape.dim)}]"
        for each in declarations
    ]

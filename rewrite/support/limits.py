"""Bounds on what a file may ask of us. Each is far above real use; docs/limits.md lists them."""

MB = 1 << 20

# Models
RANK = 64
GRAPH_NESTING = 24
INLINED_NODES = 1_000_000
TEXT_BYTES = 256 * MB
EXPANDED_BYTES = 1024 * MB  # of a tensor that a file gives by a shape and a few values

# Rule files
RULE_FILE_BYTES = 1 * MB
EXPRESSION_NESTING = 100
EXPANDED_RULES = 50_000
PATTERN_PARTS = 10_000  # after named patterns and repetitions are expanded
REPETITIONS = 16

# One attempt to match and build one rule
MATCH_STEPS = 1_000_000
LIST_LENGTH = 1_000_000
INTEGER_BITS = 128
MULTIPLICATIONS = 1 << 37
COMPUTED_ELEMENTS = 1 << 25  # unless an operand is already that large

# Past these the graph is left as it is
FOLDED_BYTES = 64 * MB
MOVED_BYTES = 400 * MB  # a weight whose elements are only rearranged
FOLDING_WORK_BYTES = 1024 * MB  # of results on the way to others
SIZE_TERMS = 32

# Past these a guard that looks downstream answers "unknown"
LOOKAHEAD_NODES = 200
READERS = 1000

# The search for a way to make one node legal
LEGALIZATION_DEPTH = 12  # rules, one after another
LEGALIZATION_VISITS = 2000  # distinct illegal nodes on the way

# Termination
FIRINGS_IN_ONE_PLACE = 1000  # and two for each operand of the widest node
ROUNDS = 10  # of the phases above `then repeat`

# Asking a runtime
RUNTIME_REPAIRS = 20  # of faults that only bisection finds
RUNTIME_SUSPECTS = 12  # nodes that are tried as the cause of one such fault

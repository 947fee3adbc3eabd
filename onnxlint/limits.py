"""How much work one model may cause. Each limit lies well above what real models need."""

NODES = 2_000_000
"""Nodes in a file, subgraphs and functions included."""

SUBGRAPH_DEPTH = 32
"""Graphs nested in graphs."""

CALL_DEPTH = 64
"""Function calls and subgraphs open at once during inference."""

EXTRA_STEPS = 200_000
"""Nodes inferred beyond three visits of each: function expansion and loop passes."""

UNROLLED_STEPS = 2_000
"""Nodes inferred while loops are followed one by one beyond their second iteration."""

RANK = 64
"""Axes of one tensor."""

FOLDED_ELEMENTS = 64
"""Elements of a tensor whose contents inference follows."""

INDEX_ELEMENTS = 1 << 20
"""Elements of a constant index tensor that is read for its smallest and largest value."""

SEQUENCE_ITEMS = 256
"""Items of a sequence that are followed one by one."""

EXPRESSION_LENGTH = 1_000
"""Characters in one symbolic dimension."""

ABBREVIATION_DEPTH = 4
"""Names for overlong dimensions, one inside the other."""

DECODED_BYTES = 256 << 20
"""Size of a tensor that is decoded whole; larger ones can only be read in chunks."""

FLOW_VISITS = 100
"""Visits to each node, on average, that one check may make while it follows values; 2,000 nodes' worth at least."""

EVALUATED_ELEMENTS = 1 << 23
"""Elements of computed constants that one check may have worked out."""

CONTRACT_SIZES = 1 << 20
"""Sizes of one axis that the contract tries."""

CONTRACT_REINFERENCES = 12
"""Special cases (such as batch 1 at a Squeeze) that the contract infers again."""

SAMPLED_STEPS = 4_000
"""Nodes inferred at concrete sizes where symbols gave out; ten times as many within named ranges, and for counts."""

GENERATED_BYTES = 1 << 30
"""Inputs that `--run` makes up for one run."""

RUN_BYTES = 1 << 30
"""Tensors that a run at a large size of our own choosing may need at once, by estimate."""

TRACED_BYTES = 512 << 20
"""Inner tensors that `--run` fetches at once, by estimate, while it looks for a node."""

BUNDLED_BYTES = 128 << 20
"""Size of a tokenizer's file, or of a configuration in JSON."""

JSON_DEPTH = 64
"""Lists and objects inside one another in such a file."""

CONTRACT_RELATIONS = 1_000
"""Ties between two axes that the contract examines."""

RELATED_AXES = 12
"""Axes in one condition that the contract examines."""

PBTXT_BYTES = 1 << 20
"""Size of a Triton configuration."""

PBTXT_DEPTH = 32
"""Blocks nested in blocks there."""

PBTXT_PROBLEMS = 100
"""Unknown or repeated fields in one, after which it is read no further."""

"""How a runtime reads the specification. The defaults here are the specification itself."""

from collections.abc import Sequence
from enum import Enum, auto

from onnxlint.graph import Graph, Model, Node
from onnxlint.inference.facts import Facts, Step


class Departure(Enum):
    """A case that a runtime takes though the specification does not, or computes otherwise."""

    VECTOR_AS_SCALAR = auto()  # a vector of one element passes for a scalar
    ARG_EXTREME_OF_SCALAR = auto()
    CONCAT_IGNORES_EMPTY = auto()  # the other sizes of an empty tensor need not agree
    CONV_CHECKS_LESS = auto()  # of negative pads, and of how far a ConvTranspose may grow
    DEFORM_CONV_CLIPS_WINDOW = auto()  # as a pool does
    DFT_OF_REAL_MATRIX = auto()  # rank 2 is a batch of real signals, for STFT too
    EMPTY_SQUEEZE_REMOVES_ALL = auto()  # an empty list of axes counts as none
    ENDLESS_BACKWARD_SLICE = auto()  # the largest integer means "to the start" when stepping back
    FLAG_ONLY_ONE = auto()  # for `keepdims` and `allowzero`, every value but 1 is false
    GATHER_ND_SHARES_EVENLY = auto()  # the batch axes need only divide the index tuples
    GATHER_ND_SKIPS_EMPTY = auto()  # it reads no index where the result has no element
    GROUP_NORM_BROADCASTS = auto()  # one scale or bias serves all channels
    KERNEL_CHECKS_LESS = auto()  # some breaches are refused only where the loader sees them
    LINEAR_MODEL_TAKES_FEWER = auto()  # with fewer features, part of the coefficients go unread
    LOSS_TAKES_SHORT_TARGET = auto()  # it gathers from as much as the target covers
    MEAN_VARIANCE_SKIPS_MISSING_AXES = auto()
    NONZERO_OF_SCALAR = auto()  # one row, where the specification has none
    POOL_CLIPS_WINDOW = auto()  # one that overhangs by less than two strides; that stays an error
    POOL_MAY_OVERHANG = auto()  # no target has it: it shows what a model does if that error is let pass
    PRELU_BROADCASTS_BOTH_WAYS = auto()
    RESHAPE_SOLVES_AROUND_ZEROS = auto()  # with `allowzero`, a -1 is worked out from the sizes that are not 0
    RESIZE_IGNORES_NEGATIVE_AXES = auto()  # when it keeps the aspect ratio
    REVERSE_SEQUENCE_READS_ONE_AXIS = auto()  # it only asks whether time comes first
    SAME_POOL_IGNORES_DILATION = auto()
    SAME_PADS_NEVER_NEGATIVE = auto()  # so ConvTranspose falls short with a kernel narrower than its stride
    SCAN_NEEDS_AN_ITERATION = auto()
    SPLIT_LENGTHS_OF_ANY_RANK = auto()  # in SplitToSequence
    SCALAR_SPLIT_HEEDS_KEEPDIMS = auto()  # in SplitToSequence, which the specification has ignore it


class Loader:
    """What a runtime reads and works out while it loads a model. It checks more then than its kernels do."""

    ties_named_axes = False
    """Whether input axes of one name must have one size."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def loads(self, graph: Graph) -> bool:
        return True

    def checks(self, graph: Graph) -> bool:
        """Whether it holds a graph to the letter of the specification."""
        return True

    def reads(self, graph: Graph, name: str) -> bool:
        """Whether it reads a stored tensor."""
        return True

    def stores(self, node: Node) -> bool:
        """Whether it turns a node into an initializer before it checks anything."""
        return False

    def knows_value(self, facts: Facts) -> bool:
        return True

    def knows_rank(self, step: Step, index: int) -> bool:
        return True

    def never_knows_rank(self, graph: Graph, name: str) -> bool:
        """More than the opposite of `knows_rank`: nothing that is not modelled here could tell it the rank."""
        return False

    def sizes(self, graph: Graph, name: str) -> tuple[int | None, ...] | None:
        """The shape that it works out for a tensor, with None for each size that it has no number for."""
        return None

    def knows_shape(self, graph: Graph, name: str) -> bool:
        """Whether it knows every size of a tensor as a number."""
        return True

    def refuses(self, node: Node) -> bool:
        """Whether it finds a node's shapes at fault, so that it does not matter whether the node ever runs."""
        return False

    def cannot_read(self, node: Node, name: str) -> bool:
        """Whether it needs the contents of this input of a node before it opens the external data that holds them."""
        return False

    def misled_by(self, producers: Sequence[Node]) -> Node | None:
        """The node that it refuses since it believes the wrong annotations on the results of these, if any."""
        return None

    def refuses_unrun(self, node: Node, kind: str) -> bool:
        """Whether a fault of this kind surely keeps the model from loading, though the node never runs."""
        return self.refuses(node)

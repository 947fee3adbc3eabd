"""Which operators the parser has an importer for. It goes by the name alone, whatever the domain or opset."""

from onnxlint.inference.facts import Step

IMPORTED = frozenset(
    """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh Attention AveragePool BatchNormalization
    BlackmanWindow Cast CastLike Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum
    DeformConv DepthToSpace DequantizeLinear Div Dropout Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU
    Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual
    GridSample GroupNormalization HammingWindow HannWindow HardSigmoid HardSwish Hardmax Identity If ImageScaler
    InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax Loop
    LpNormalization LpPool MatMul Max MaxPool Mean MeanVarianceNormalization Min Mish Mod Mul Neg NonMaxSuppression
    NonZero Not OneHot Or PRelu Pad ParametricSoftplus Pow QuantizeLinear RMSNormalization RNN RandomNormal
    RandomNormalLike RandomUniform RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ReverseSequence RoiAlign
    RotaryEmbedding Round STFT ScaledTanh Scan Scatter ScatterElements ScatterND Selu Shape Shrink Sigmoid Sign Sin
    Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh TensorScatter
    ThresholdedRelu Tile TopK Transpose Trilu Unsqueeze Upsample Where Xor
    """.split()
)

_REMEDIES = {
    "AffineGrid": "compute the grid as a MatMul of constant coordinates with `theta`",
    "Bernoulli": "compare RandomUniformLike with the probabilities",
    "BitShift": "multiply or divide by a power of two",
    "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor": "for masks, cast to bool and use And, Not, Or or Xor",
    "CenterCropPad": "use Slice and Pad",
    "Col2Im": "fold with a ConvTranspose, or with Reshape and Transpose if the blocks do not overlap",
    "Compress": "mask with Where and keep the size, or pick a fixed number with TopK",
    "ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength "
    "SequenceMap SplitToSequence": "TensorRT has no sequences; use Split and Concat, or a Loop's scan output",
    "ConvInteger DynamicQuantizeLinear MatMulInteger": "TensorRT has no dynamic quantization of this kind; "
    "give it the float model, or one quantized statically in the QDQ format with symmetric int8",
    "Det": "spell out the determinant of a small matrix",
    "ImageDecoder RegexFullMatch StringConcat StringNormalizer StringSplit "
    "TfIdfVectorizer": "do this before the model, and feed it numbers",
    "MaxRoiPool": "use RoiAlign",
    "MaxUnpool": "upsample with Resize, or place the values with ScatterElements",
    "MelWeightMatrix": "store the matrix as an initializer",
    "Multinomial": "return the probabilities, and sample outside the model",
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss": "export the model without its loss",
    "Optional OptionalGetElement OptionalHasElement": "export one model for each case, with plain tensors",
    "QLinearConv QLinearMatMul": "quantize in the QDQ format with symmetric int8, not in the QOperator format",
    "Unique": "do this outside the model",
}
REFUSED = {name: remedy for names, remedy in _REMEDIES.items() for name in names.split()}
"""Standard operators that it refuses before it looks for a plugin, and what to do instead."""

ADDED_LATER = {
    "DFT": ("11.2", "multiply with a matrix of sines and cosines"),
    "Swish": ("11.0", "multiply the input with its Sigmoid"),
}
"""The release whose notes bring an operator, and what to do before it."""

NOT_IN_RTX = {
    "DeformConv": "sample with GridSample",
    "NonMaxSuppression": "return boxes and scores, and suppress outside the model",
    "NonZero": "mask with Where and keep the size",
    "RoiAlign": "sample with GridSample",
}
"""Operators that lean on the plugin library or on layers of the full edition, and what to do without it."""

ONNXRUNTIMES_ALONE = frozenset(
    "BiasGelu DynamicQuantizeMatMul EmbedLayerNormalization FusedConv FusedGemm FusedMatMul MatMulIntegerToFloat "
    "QAttention QGemm Tokenizer".split()
)
"""What onnxruntime's tools write for its own kernels. Its operators for language models have other takers."""

SAME_AS_STANDARD = frozenset(
    f"com.microsoft.{name}" for name in "DequantizeLinear Gelu GridSample QuantizeLinear Trilu".split()
)


def is_parsers_own(step: Step) -> bool:
    """Whether it is one of the operators that NVIDIA's own tools write, such as `TRT_FP8QuantizeLinear`."""
    return step.node.op_type.startswith("TRT_")


def asks_for_plugin(step: Step) -> bool:
    """With this attribute, a registered plugin takes the place even of a standard operator."""
    return "plugin_namespace" in step.attributes

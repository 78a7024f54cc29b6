"""The tables and constants by which a model and its loss are described to the kernels.

All weights lie in one flat array. A kernel works on a *tile* of samples at a time, in a workspace with a row for each
input and neuron and a column for each sample. So the tables hold offsets into the weights, and rows of the workspace.
"""

import numpy as np

FEATURE = np.dtype(
    [
        ("column", np.int64),  # which column of the flattened observation it is made from
        ("is_one_hot", np.int64),
        ("category", np.int64),  # the value for which a one-hot feature is 1
        ("is_standardized", np.int64),
        ("mean", np.int64),  # an offset into the weights, as is the variance
        ("variance", np.int64),
        ("epsilon", np.float64),
    ]
)
"""Feature n is computed into row n. The network's outputs lie in the rows after the features."""
NO_COLUMN = -1
"""The `column` of a row among the features that a layer computes, as a grid's convolution does."""
ZERO_COLUMN = -2
"""The `column` of a feature that is always 0, as the padding around a board is."""

DENSE, POOL, POINTER, LSTM, GRU = range(5)
FIRST_RECURRENT = LSTM
IDENTITY, TANH, RELU, ELU, LEAKY_RELU, LOG_STD = range(6)
STOPS, SETS, ADDS = range(3)
"""What a layer's backward pass does to its source's deltas. It adds to them if that source feeds a later layer too."""
LAYER = np.dtype(
    [
        ("kind", np.int64),
        ("activation", np.int64),
        ("source", np.int64),  # the first row that it reads
        ("inputs", np.int64),
        ("target", np.int64),  # the first row that it writes
        ("outputs", np.int64),
        ("weight", np.int64),
        ("input_stride", np.int64),
        ("output_stride", np.int64),
        ("bias", np.int64),
        ("is_added", np.int64),  # a dense layer without an activation may add to what another such layer wrote
        ("backward", np.int64),
        ("state_weight", np.int64),  # this and the next two are for recurrent layers
        ("state_bias", np.int64),
        ("trunk", np.int64),  # 0 in the policy's trunk, and 1 in the value's own
        ("lengths", np.int64),  # this and the rest are for lists; the row that holds their lengths
        ("least_items", np.int64),  # a dense layer is skipped unless some sample's list has this many items
        ("items", np.int64),  # the first row of the items' embeddings, each of which has `inputs` rows
        ("capacity", np.int64),
    ]
)
"""Layers run in the table's order. A layer without inputs outputs its bias, as a learned standard deviation does."""

CATEGORICAL, BERNOULLI, GAUSSIAN, SQUASHED, EPSILON_GREEDY = range(5)
AXIS = np.dtype(
    [
        ("kind", np.int64),
        ("first", np.int64),  # the policy's output that is its first logit, or its mean
        ("end", np.int64),  # where its logits end
        ("log_std", np.int64),  # the output that is a Gaussian's log standard deviation
    ]
)
"""One number of an action, which is drawn independently of the others."""

GAE, VTRACE = range(2)
POLICY_GRADIENT, CLIPPED_SURROGATE = range(2)

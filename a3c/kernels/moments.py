"""Running statistics, as `RunningMoments.update` keeps them."""

from a3c.kernels.compiling import Float32Rows, Float32s, Kernel
from a3c.kernels.simd import at


@Kernel
def merge(
    samples: Float32Rows, first_column: int, means: Float32s, variances: Float32s, count: Float32s, shares: Float32s
) -> None:
    """Update the statistics with the columns of `samples` from `first_column` on, one for each of the `means`.

    `shares` is `RunningMoments.nonzero_share`, or else empty.
    """
    rows, width = samples.shape
    count[0] += rows
    weight = rows / count[0]
    for feature in range(len(means)):
        column = at(samples, first_column + feature)
        # The sums are of offsets from the first sample, so that no large squares cancel.
        origin, summed, squares, nonzero = float(column[0]), 0.0, 0.0, 0
        for row in range(rows):
            offset = column[row * width] - origin
            summed += offset
            squares += offset * offset
            nonzero += column[row * width] != 0
        mean = summed / rows
        variance, shift = squares / rows - mean * mean, origin + mean - means[feature]
        share = float(shares[feature]) if len(shares) else 1.0
        variance = (1 - weight) * (variances[feature] * share + weight * shift * shift) + weight * variance
        if len(shares):
            shares[feature] += weight * (nonzero / rows - share)
            variance = variance / shares[feature] if shares[feature] > 0 else 0.0
        variances[feature] = variance
        means[feature] += weight * shift

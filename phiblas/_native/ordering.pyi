import numpy as np
from numpy.typing import NDArray

def cheapest_splits(
    sides: NDArray[np.float64], batches: NDArray[np.float64]
) -> NDArray[np.intp]: ...

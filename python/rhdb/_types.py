"""Type aliases shared by all modules."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

# These are strings because importing numpy.typing would slow `import rhdb`.
Floats: TypeAlias = "np.ndarray[Any, np.dtype[np.float64]]"
Integers: TypeAlias = "np.ndarray[Any, np.dtype[np.int64]]"
Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Metric: TypeAlias = str | Callable[..., float]

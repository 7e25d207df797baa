"""The rows of every file of them."""

import attention_rows  # noqa: F401
import elementwise_rows  # noqa: F401
import expert_rows  # noqa: F401
import indexing_rows  # noqa: F401
import linalg_rows  # noqa: F401
import movement_rows  # noqa: F401
import norm_rows  # noqa: F401
import optimizer_rows  # noqa: F401
import product_rows  # noqa: F401
import reduction_rows  # noqa: F401
import serving_rows  # noqa: F401
import training_rows  # noqa: F401
import windows_rows  # noqa: F401
from row import ROWS

__all__ = ["ROWS"]

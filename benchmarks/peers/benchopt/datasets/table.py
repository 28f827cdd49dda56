import os
from typing import Any

import numpy as np
import pandas as pd
from benchopt import BaseDataset


class Dataset(BaseDataset):
    name = "table"

    def get_data(self) -> dict[str, Any]:
        values = pd.read_parquet(os.environ["TABLE"]).to_numpy()
        return {
            "x": np.column_stack([np.ones(len(values)), values[:, :-1]]),
            "y": values[:, -1].copy(),
        }

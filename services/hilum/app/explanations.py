"""What `hilum.explain` returns."""

import base64
import io
import json
from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.errors import InputError
from hilum.domain.wording import count, quoted
from hilum.report.explanation import INDEX_FILE

_SHOWN = 8


class Explanations:
    """Some images' predictions and heatmaps. `index` is `explanations.json`."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        self.index: dict[str, Any] = json.loads(files[INDEX_FILE])

    @property
    def table(self) -> pl.DataFrame:
        """A row for each image and model, with the class that is explained."""
        rows = [
            {
                "path": image["path"],
                "frame": image["frame"],
                "model": model["model"],
                "class": model["class"],
                "probability": model["probabilities"][model["class"]],
                "unfit": image["unfit"],
            }
            for image in self.index["images"]
            for model in image["models"]
        ]
        return pl.DataFrame(rows, schema_overrides={"unfit": pl.String})

    def arrays(self, path: str, frame: int = 0) -> dict[str, Array]:
        """The heatmaps of the image with that `path` in the table, as `MODEL/METHOD`."""
        found = [image for image in self.index["images"] if (image["path"], image["frame"]) == (path, frame)]
        if len(found) != 1:
            paths = quoted(image["path"] for image in self.index["images"])
            raise InputError(f"{len(found)} images have the path '{path}' and that frame; the paths are {paths}")
        with np.load(io.BytesIO(self._files[found[0]["arrays"]])) as archive:
            return dict(archive)

    def _remarks(self) -> list[str]:
        lost = [*self.index["unreadable"], *self.index["unscored"]]
        remarks = [f"{row['path']} is not explained: {row['reason']}." for row in lost]
        unfit = [image for image in self.index["images"] if image["unfit"]]
        return remarks + [f"{image['path']} is unfit for a prediction: {image['unfit']}." for image in unfit]

    def __repr__(self) -> str:
        return " ".join([f"<Explanations of {count(len(self.index['images']), 'image')}>", *self._remarks()[:_SHOWN]])

    def _repr_html_(self) -> str:
        images = self.index["images"]
        parts = [f"<p>{escape(remark)}</p>" for remark in self._remarks()]
        for image in images[:_SHOWN]:
            png = base64.b64encode(self._files[image["figure"]]).decode()
            parts.append(f'<img alt="{escape(image["path"])}" src="data:image/png;base64,{png}">')
        if len(images) > _SHOWN:
            parts.append(f"<p>{_SHOWN} of {len(images)} figures; with out=, all are written to a folder.</p>")
        return "\n".join(parts)

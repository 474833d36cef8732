"""The parts that requests for jobs, collections and models share. They have gRPC's limits."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from hilum.app.options.building import NamedDataset

Name = Annotated[str, Field(max_length=1024)]
Text = Annotated[str, Field(max_length=4096)]
Options = Annotated[dict[str, Any], Field(description="As in a `hilum.yaml`.")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Dataset(Body):
    location: Text = Field(description="`upload://ID/NAME`, or `s3://bucket/prefix` under `HILUM_BUCKETS`.")
    name: Name = ""
    options: Options = {}
    ignore_config: bool = Field(default=False, description="Do not read the dataset's own `hilum.yaml`.")

    def named(self) -> NamedDataset:
        return NamedDataset(self.location, self.name, self.options, self.ignore_config)

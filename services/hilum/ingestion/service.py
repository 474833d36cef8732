"""The ingestion service."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext

import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE, Array
from hilum.domain.errors import NotFoundError
from hilum.domain.manifest import USABLE, Manifest
from hilum.domain.options import Modality
from hilum.domain.reading_notes import SEPARATOR, UNKNOWN_UNITS
from hilum.domain.shard import IMAGES_PER_SHARD, digest
from hilum.domain.steps import Table
from hilum.imaging.filters import shrink
from hilum.imaging.picture import Picture
from hilum.ingestion import collections, steps
from hilum.ingestion.assembly import assemble, overrule_modality, prevailing_modality
from hilum.ingestion.attributes import derive_attributes
from hilum.ingestion.decoding import FRAMES, ShardWriter
from hilum.ingestion.duplicates import fingerprint, verify
from hilum.ingestion.duplicates.groups import group_copies
from hilum.ingestion.duplicates.pairs import VERIFIED, Pictures
from hilum.ingestion.duplicates.pixel_cosine import PixelCosine
from hilum.ingestion.duplicates.shortlist import shortlist
from hilum.ingestion.framing import frame_files
from hilum.ingestion.identity import as_decoded_now
from hilum.ingestion.predictions import read_scores
from hilum.ingestion.pseudonyms import Pseudonyms
from hilum.ingestion.sources import Sources
from hilum.ingestion.survey import list_images, survey
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.tables.opening import open_table
from hilum.ingestion.trial import Trial
from hilum.models.network import Network
from hilum.runtime.cache import ContentCache, RecordCache
from hilum.runtime.workspace import Workspace

_MATCH = np.dtype([("is_copy", np.bool_), ("score", np.float32), ("differences", np.int32)])


class Ingestion:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._network = Network(fingerprint.WEIGHTS.read_bytes())
        self._known_files = ContentCache(workspace.store, "files")
        made_by = f"{self._network.digest}-{fingerprint.VERSION}"
        self._fingerprints = RecordCache(workspace.store, f"fingerprints-{made_by}", fingerprint.FINGERPRINT)
        self._matches = RecordCache(workspace.store, f"matches-{made_by}-{verify.VERSION}", _MATCH)
        self._sources = Sources()
        self.close = self._sources.close

    def survey(self, request: steps.SurveyRequest) -> steps.Survey:
        pseudonyms = Pseudonyms(self._workspace.store)
        read = survey if request.read_labels else list_images
        listing, labelling, withheld = read(request.datasets, self._sources.open, pseudonyms)
        files = (
            listing.filter(USABLE)
            .unique(["dataset", "path"], keep="first", maintain_order=True)
            .select("dataset", "path", "masks")
        )
        sources = {dataset.name: self._sources.open(dataset) for dataset in request.datasets}
        parts = files.partition_by("dataset", maintain_order=True)
        files = pl.concat(part[sources[part["dataset"][0]].in_stored_order(part["path"].to_list())] for part in parts)
        sizes = [sources[name].size(path) for name, path, _ in files.gather_every(files.height // 100 + 1).rows()]
        put = self._workspace.put_table
        return steps.Survey(
            listing=put(listing),
            files=put(files),
            typical_bytes=sum(sizes) // len(sizes),
            pseudonyms=pseudonyms.name,
            labelling=labelling,
            withheld=tuple(withheld),
        )

    @contextmanager
    def _guarded(self, request: steps.DecodeRequest) -> Iterator[Trial | None]:
        """If the last try at these files never ended, one of them may have killed the process."""
        store, mark = self._workspace.store, f"cache/decoding/{digest(request.files.model_dump_json())}"
        crashed = store.exists(mark)
        store.put(mark, b"")
        try:
            with closing(Trial()) if crashed else nullcontext() as trial:
                yield trial
        finally:
            store.delete(mark)

    def decode(self, request: steps.DecodeRequest) -> Table:
        datasets, found = {dataset.name: dataset for dataset in request.datasets}, []
        sources = {name: self._sources.open(dataset) for name, dataset in datasets.items()}
        mask_sources = {name: self._sources.open(dataset, dataset.options.masks) for name, dataset in datasets.items()}
        pseudonyms = Pseudonyms(self._workspace.store, request.pseudonyms)
        self._known_files.refresh()
        with self._guarded(request) as trial:
            writer = ShardWriter(self._workspace, self._known_files, pseudonyms, trial, traces=request.traces)
            for name, path, masks in self._workspace.table(request.files).iter_rows():
                frames = writer.add_file(sources[name], path)
                if masks:
                    writer.add_masks(mask_sources[name], masks, frames)
                found += [facts | {"dataset": name, "path": path} for facts in frames]
            writer.flush()
        usable = [facts for facts in found if facts["status"] == "usable"]
        looks_like_ct = self._from_fingerprints([facts["key"] for facts in usable], lambda records: records["is_ct"])
        for facts, guess in zip(usable, looks_like_ct, strict=True):
            if facts["is_ct"] is None:
                facts["is_ct"] = bool(guess)
                if guess and facts["bits"] > 8:
                    facts["notes"] = SEPARATOR.join(filter(None, [facts["notes"], UNKNOWN_UNITS]))
        return self._workspace.put_table(pl.DataFrame(found, FRAMES))

    def frame(self, request: steps.FrameRequest) -> Table:
        sources = {dataset.name: self._sources.open(dataset) for dataset in request.datasets}
        rows, shards = self._workspace.table(request.rows), self._workspace.framed_shards
        frame_files(shards, rows, request.framings, lambda name, path: sources[name].read(path))
        return request.rows

    def read_scores(self, request: steps.ScoresRequest) -> steps.Scores:
        rows = self._workspace.table(request.manifest.table)
        sheet = open_table(request.location, FileIndex(rows["path"].unique(maintain_order=True).to_list()))
        scores, notes = read_scores(sheet, rows, request.manifest.labelling.targets, request.columns)
        return steps.Scores(name=sheet.name, table=self._workspace.put_table(scores), notes=tuple(notes))

    def modality_of(self, picture: Picture) -> Modality:
        looks_like_ct = fingerprint.fingerprints(self._network, [shrink(picture.levels, SIDE)])["is_ct"][0]
        return "ct" if (looks_like_ct if picture.is_ct is None else picture.is_ct) else "cxr"

    def remember(self, request: steps.RememberRequest) -> Table:
        collections.remember(self._workspace, request.name, self._workspace.table(request.rows))
        return request.rows

    def recall(self, request: steps.RecallRequest) -> steps.Recalled:
        known = collections.collection_names(self._workspace.store)
        if (unknown := set(request.names) - {"*", *known}) and not request.may_be_gone:
            raise NotFoundError(f"there is no collection '{min(unknown)[:128]}'")
        names = known if "*" in request.names else request.names
        rows = collections.recall(self._workspace, [name for name in names if name != request.but])
        if rows is not None and request.beside is not None:
            rows = pl.concat([self._workspace.table(request.beside), rows], how="diagonal_relaxed")
        return steps.Recalled(rows=request.beside if rows is None else self._workspace.put_table(rows))

    def _from_fingerprints(self, keys: Sequence[str], extract: Callable[[Array], Array]) -> Array:
        """A shard at a time, so that only the extract is ever held for all."""

        def of_shard(shard: Sequence[str]) -> Array:
            if new := self._fingerprints.missing(shard):
                records = fingerprint.fingerprints(self._network, self._workspace.pictures(new))
                self._fingerprints.put(dict(zip(new, records, strict=True)))
            return extract(self._fingerprints.get(shard)).copy()

        return np.concatenate(
            [of_shard(keys[at : at + IMAGES_PER_SHARD]) for at in range(0, len(keys) or 1, IMAGES_PER_SHARD)]
        )

    def assemble(self, request: steps.AssembleRequest) -> Manifest:
        rows = assemble(self._workspace.table(request.survey.listing), self._workspace.tables(request.frames))
        rows = overrule_modality(rows, request.modality)
        rows, attributes, identifying = derive_attributes(rows, anonymous=request.anonymous)
        return Manifest(
            table=self._workspace.put_table(rows),
            names=request.names,
            modality=request.modality or prevailing_modality(rows),
            labelling=request.survey.labelling,
            attributes=tuple(attributes),
            withheld=(*request.survey.withheld, *identifying),
        )

    def _references(self, search: steps.Search) -> pl.DataFrame | None:
        if search.references is None:
            return None
        return as_decoded_now(self._workspace.table(search.references), self._workspace.table(search.images))

    def _pictures(self, search: steps.Search) -> Pictures:
        verified = self._workspace.tables(search.verified) if search.verified else pl.DataFrame(schema=VERIFIED)
        return Pictures(self._workspace.table(search.images), self._references(search), verified)

    def shortlist(self, search: steps.Search) -> Table:
        """At first, every picture's neighbours. Later, those of what is left, which the copies may have hidden."""
        pictures = self._pictures(search)
        members = pictures.remaining()
        unchanged = bool(search.verified) and len(members) == pictures.rows.height
        queries = np.flatnonzero(pictures.own[members] & (not unchanged))
        pairs, likeness = np.empty((0, 2), np.int64), np.empty(0, np.float32)
        if len(queries):
            vectors = self._from_fingerprints(
                pictures.rows["key"][members].to_list(), lambda records: records["vector"]
            )
            pairs, likeness = shortlist(vectors, queries)
        return self._workspace.put_table(pictures.as_table(members[pairs], likeness))

    def select_pairs(self, request: steps.SelectRequest) -> Table:
        candidates = self._workspace.table(request.candidates)
        return self._workspace.put_table(
            self._pictures(request.search).undecided(candidates, spanning=request.spanning)
        )

    def verify_pairs(self, request: Table) -> Table:
        table = self._workspace.table(request)
        pairs = table.select("first", "second", "is_ct").rows()

        def compare(position: int) -> Array:
            *keys, is_ct = pairs[position]
            orientations = fingerprint.likely_orientations(*self._fingerprints.get(keys))
            first, second = self._workspace.pictures(keys)
            match = verify.compare(first, second, orientations, is_ct=is_ct)
            return np.array((match.is_copy, match.score, match.differences), _MATCH)

        matches = self._matches.get_or_compute([digest(*map(str, pair)) for pair in pairs], compare)
        outcomes = {name: matches[name].copy() for name in ("is_copy", "score", "differences")}
        return self._workspace.put_table(table.select("first", "second").with_columns(**outcomes))

    def group_copies(self, request: steps.GroupRequest) -> Manifest:
        manifest, pictures = request.manifest, self._pictures(request.search)
        outlines = self._from_fingerprints(
            pictures.rows.filter("own")["key"].to_list(), lambda records: records["outline"]
        )
        images, references = self._workspace.table(manifest.table), self._references(request.search)
        rows = group_copies(images, references, pictures, outlines, manifest.labelling.targets, request.seed)
        return manifest.model_copy(update={"table": self._workspace.put_table(rows)})

    def pixel_cosine(self, request: Table) -> steps.PixelCosines:
        images = self._workspace.table(request).filter(USABLE)
        distinct = images.group_by("pixel_digest", maintain_order=True).agg(pl.col("key").first(), repeats=pl.len())
        keys = distinct["key"].to_list()
        search = PixelCosine(len(keys), lambda rows: self._workspace.pictures([keys[row] for row in rows]))
        histogram, threshold, groups = search.search(distinct["repeats"].to_numpy())
        grouped = images.join(distinct.with_columns(pixel_group=groups), on="pixel_digest", maintain_order="left")
        table = self._workspace.put_table(grouped.select("row", "pixel_group"))
        return steps.PixelCosines(histogram=tuple(map(int, histogram)), threshold=threshold, groups=table)

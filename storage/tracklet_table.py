"""The table of tracklets: what a job observed of each, and the labels that its samples have now."""

import pyarrow as pa
import pyarrow.compute as pc

from facemill.storage.schema import TRACKLETS, with_column

SAMPLE_COLUMNS = ["tracklet_id", "source_id", "shot", "time_s", "identity_id", "split", "variant", "yaw_deg"]
_UNOBSERVED = {
    "screen_s": 0.0,
    "tracked": False,
    "track": b"",
    "placed": True,
    "vector": b"",
    "embedder": "",
    "same_person_cosine": 0.0,
}


def tracklets_of(samples: pa.Table, observed: pa.Table | None = None) -> pa.Table:
    """A row for each tracklet that has original samples. What `observed` does not say comes from the samples."""
    samples = samples.select(SAMPLE_COLUMNS).filter(pc.equal(samples["variant"], "original"))
    samples = samples.append_column("turn_deg", pc.abs(samples["yaw_deg"]))
    groups = samples.group_by(["tracklet_id", "source_id", "identity_id", "split"], use_threads=False).aggregate(
        [("shot", "min"), ("time_s", "min"), ("time_s", "max"), ("turn_deg", "mean"), ([], "count_all")]
    )
    current = {name: groups[name] for name in ("tracklet_id", "source_id", "identity_id", "split")}
    current |= {"shot": groups["shot_min"], "samples": groups["count_all"], "turn_deg": groups["turn_deg_mean"]}
    lasting = {"start_s": groups["time_s_min"], "end_s": groups["time_s_max"], "local_id": groups["identity_id"]}
    for name, value in _UNOBSERVED.items():
        lasting[name] = pa.repeat(pa.scalar(value, TRACKLETS.field(name).type), groups.num_rows)
    if observed is not None:
        known = observed.take(pc.index_in(groups["tracklet_id"], observed["tracklet_id"].combine_chunks()))
        lasting = {name: pc.coalesce(known[name], values) for name, values in lasting.items()}
    return pa.table(current | lasting, TRACKLETS)


def with_vectors(tracklets: pa.Table, vectors: pa.Table) -> pa.Table:
    """`vectors` has the `tracklet_id`, `vector`, `embedder` and `same_person_cosine` of some of them."""
    given = vectors.take(pc.index_in(tracklets["tracklet_id"], vectors["tracklet_id"].combine_chunks()))
    for name in ("vector", "embedder", "same_person_cosine"):
        tracklets = with_column(tracklets, name, pc.coalesce(given[name], tracklets[name]))
    return tracklets

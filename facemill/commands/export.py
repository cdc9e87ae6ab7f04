"""The export command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from facemill.common.errors import UsageError
from facemill.common.plurals import counted
from facemill.options import DatasetArgument, SnapshotOption

app = typer.Typer()


def _filter(examples: str, *names: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(*names, metavar="LIST", help=f"Keep only these, such as {examples}.")
    return option


@app.command()
def export(
    dataset: DatasetArgument,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    format_: Annotated[
        Literal["webdataset", "parquet", "imagefolder", "recordio"],
        typer.Option("--format", case_sensitive=False, help="recordio is for insightface's arcface_torch."),
    ] = "webdataset",
    split: Annotated[list[str] | None, _filter("train,validation", "--split")] = None,
    crop: Annotated[list[str] | None, _filter("aligned", "--crop", "--crops")] = None,
    variant: Annotated[list[str] | None, _filter("original", "--variant")] = None,
    spectrum: Annotated[list[str] | None, _filter("visible,infrared", "--spectrum")] = None,
    pairs: Annotated[
        int, typer.Option(metavar="N", min=0, max=100_000, help="Most verification pairs in a list; 0 for none.")
    ] = 6000,
    pairs_split: Annotated[
        Literal["train", "validation", "test"] | None,
        typer.Option(help="Where pairs come from. Default: test, or else validation."),
    ] = None,
    shard_mb: Annotated[float, typer.Option(metavar="MB", min=0.001, max=1000, help="Size of a shard.")] = 128,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Decides the shuffle and the pairs.")] = 0,
    snapshot: SnapshotOption = None,
) -> None:
    """Write a copy for other programs, with verification pairs, Croissant metadata, a datasheet and credits."""
    from facemill.storage.dataset import Dataset
    from facemill.storage.export.export import export
    from facemill.storage.export.request import Request
    from facemill.terminal import Bar, say, show_table, warn

    if "://" in out:
        raise UsageError(f"{out} is not a folder on this machine. Export to one, and upload that.")
    lists = {"split": split, "crop": crop, "variant": variant, "spectrum": spectrum}
    filters = {column: ",".join(given).strip(", ").split(",") for column, given in lists.items() if given}
    request = Request(format_, filters, shard_mb, seed, pairs, pairs_split or "")
    source = Dataset(dataset).snapshot(snapshot)
    with Bar() as bar:
        done = export(source, Path(out), request, bar)
    show_table(
        ("split", "samples", "people"), ((name, count, done.people[name]) for name, count in done.samples.items())
    )
    show_table(("list", "pairs", "from"), ((f"pairs/{p.stem}.txt", p.pairs, p.split) for p in done.pair_lists))
    for note in done.notes:
        warn(note)
    say(
        f"Exported {counted(sum(done.samples.values()), 'samples')} of snapshot {source.number} to {out} as {format_}.",
        "bold",
    )

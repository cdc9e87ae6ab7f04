"""Commands that put the flows on Prefect: serve and deploy."""

from typing import TYPE_CHECKING, Annotated

import typer

from facemill.options import ConfigOption, SetOption, WorkersOption, settings_from

if TYPE_CHECKING:
    from facemill.flows.deployments import Deployment
    from facemill.settings import Settings

app = typer.Typer()

DefaultDatasetOption = Annotated[
    str | None, typer.Option("--dataset", metavar="DIR", help="The dataset of scheduled runs and runs that name none.")
]


@app.command()
def serve(
    dataset: DefaultDatasetOption = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=1, max=65535, help="For the local server, if one is started.")
    ] = 4200,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    set_: SetOption = None,
) -> None:
    """Serve every Prefect deployment until Ctrl-C. Starts a local server unless PREFECT_API_URL names one."""
    settings = settings_from(config, set_, {"schedule.dataset": dataset, "schedule.workers": workers})

    from facemill.flows import serving
    from facemill.flows.deployments import all_deployments
    from facemill.pipelines.crawl.names import read_names
    from facemill.terminal import say

    def ready(url: str) -> None:
        _show(deployments, settings)
        say(f"Serving. The UI is at {url.removesuffix('/api')}. To start a build, in another terminal:", "bold")
        say(f"  export PREFECT_API_URL={url}")
        say("  prefect deployment run build-tracklets/default -p dataset=faces -p sources=videos --watch")

    if settings.crawl.names:
        read_names(settings.crawl.names)  # now, and not at the first nightly run
    deployments = all_deployments(settings)
    say("Starting Prefect. The first time, that takes about 20 s.")
    serving.serve(deployments, settings, port, ready)


@app.command()
def deploy(dataset: DefaultDatasetOption = None, config: ConfigOption = None, set_: SetOption = None) -> None:
    """Put every deployment on a CPU or a GPU work pool: writes prefect.yaml here and runs `prefect deploy --all`."""
    settings = settings_from(config, set_, {"schedule.dataset": dataset})

    import shlex

    from facemill.flows import pools
    from facemill.flows.deployments import all_deployments
    from facemill.terminal import say

    deployments = all_deployments(settings)
    pools.deploy(deployments, settings)
    _show(deployments, settings)
    say("Deployed. Start a worker for each pool, in the folder that relative paths start from:", "bold")
    say(f"  prefect worker start --pool {shlex.quote(settings.schedule.cpu_pool)}")
    say(f"  prefect worker start --pool {shlex.quote(settings.schedule.gpu_pool)} --limit 1")


def _show(deployments: list["Deployment"], settings: "Settings") -> None:
    from facemill.terminal import show_table

    def starts(deployment: "Deployment") -> str:
        ways = ["on an event"] if deployment.triggers else []
        if deployment.schedule(settings):
            ways.append(f"at {deployment.cron} ({settings.schedule.timezone})")
        elif deployment.cron and "dataset" in deployment.missing(settings):
            ways.append("not scheduled: schedule.dataset is not set")
        return ", ".join(ways) or "when asked"

    show_table(("deployment", "pool", "runs"), ((each.full_name, each.pool, starts(each)) for each in deployments))

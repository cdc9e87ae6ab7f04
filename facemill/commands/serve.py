"""Commands that put the flows on Prefect: serve and deploy."""

from typing import TYPE_CHECKING, Annotated

import typer

from facemill.api.options import ConfigOption, Option, SettingsOption, settings_of
from facemill.commands.binding import command
from facemill.terminal import say, show_table

if TYPE_CHECKING:
    from facemill.flows.deployments import Deployment
    from facemill.settings import Settings

app = typer.Typer()

DefaultDatasetOption = Annotated[
    str | None, Option("The dataset of scheduled runs and runs that name none.", "DIR", setting="schedule.dataset")
]


@command(app)
def serve(
    dataset: DefaultDatasetOption = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=1, max=65535, help="For the local server, if one is started.")
    ] = 4200,
    workers: Annotated[
        int | None, Option("Cores for each run. Default: all that are allowed.", "N", setting="schedule.workers", min=1)
    ] = None,
    config: ConfigOption = None,
    settings: SettingsOption = None,
) -> None:
    """Serve every Prefect deployment until Ctrl-C. Starts a local server unless PREFECT_API_URL names one."""
    chosen = settings_of(serve, locals())

    from facemill.flows import serving
    from facemill.flows.catalogue import all_deployments
    from facemill.pipelines.crawl.names import read_names

    def ready(url: str) -> None:
        _show(deployments, chosen)
        say(f"Serving. The UI is at {url.removesuffix('/api')}. To start a build, in another terminal:", "bold")
        say(f"  export PREFECT_API_URL={url}")
        say("  prefect deployment run build-tracklets/default -p dataset=faces -p sources=videos --watch")

    if chosen.crawl.names:
        read_names(chosen.crawl.names)  # now, and not at the first nightly run
    deployments = all_deployments(chosen)
    say("Starting Prefect. The first time, that takes about 20 s.")
    serving.serve(deployments, chosen, port, ready)


@command(app)
def deploy(dataset: DefaultDatasetOption = None, config: ConfigOption = None, settings: SettingsOption = None) -> None:
    """Put every deployment on a CPU or a GPU work pool: writes prefect.yaml here and runs `prefect deploy --all`."""
    chosen = settings_of(deploy, locals())

    import shlex

    from facemill.flows import pools
    from facemill.flows.catalogue import all_deployments

    deployments = all_deployments(chosen)
    pools.deploy(deployments, chosen)
    _show(deployments, chosen)
    say("Deployed. Start a worker for each pool, in the folder that relative paths start from:", "bold")
    say(f"  prefect worker start --pool {shlex.quote(chosen.schedule.cpu_pool)}")
    say(f"  prefect worker start --pool {shlex.quote(chosen.schedule.gpu_pool)} --limit 1")


def _show(deployments: list["Deployment"], settings: "Settings") -> None:

    def starts(deployment: "Deployment") -> str:
        ways = ["on an event"] if deployment.triggers else []
        if deployment.schedule(settings):
            ways.append(f"at {deployment.cron} ({settings.schedule.timezone})")
        elif deployment.cron and "dataset" in deployment.missing(settings):
            ways.append("not scheduled: schedule.dataset is not set")
        return ", ".join(ways) or "when asked"

    show_table(("deployment", "pool", "runs"), ((each.full_name, each.pool, starts(each)) for each in deployments))

"""Every deployment. `facemill serve` and the work pools' `prefect.yaml` are both made from these."""

from facemill.flows import build, captures, crawl, photos, steward, train, trigger, variants
from facemill.flows.deployments import Deployment
from facemill.settings import Settings


def all_deployments(settings: Settings) -> list[Deployment]:
    modules = (build, crawl, photos, variants, captures, steward, trigger, train)
    return [deployment for module in modules for deployment in module.deployments(settings)]

"""For each version of a recipe and each GPU generation: the highest claim that was shown."""

from dataclasses import dataclass, replace

from archbuild.cuda.arch import GENERATIONS, Arch
from archbuild.cuda.target import Target
from archbuild.errors import Refused
from archbuild.plan.planner import make_plan
from archbuild.recipe.catalog import built_records
from archbuild.recipe.package import Package


@dataclass(frozen=True)
class ReleaseStatus:
    """A claim is "refused", "planned", or that of a kept build record."""

    package: str
    version: str
    claims: dict[Arch, str]


def recipe_status(package: Package) -> list[ReleaseStatus]:
    records = built_records(package.name)
    rows = []
    for candidate in package.candidates:
        alone = replace(package, candidates=(candidate,))
        claims = {}
        for arch in GENERATIONS:
            try:
                (plan,) = make_plan([alone], {}, Target((arch,))).builds
            except Refused:
                claims[arch] = "refused"
                continue
            # A record counts for any torch or Python, but not once the patches have changed.
            same = (r["claim"] for r in records if r["code"] == plan.code)
            claims[arch] = next(same, "planned")
        rows.append(ReleaseStatus(package.name, str(candidate.version), claims))
    return rows

"""A project with `retain`, some of whose history is sealed."""

from tests.harness import group, model, source

ROWS = {1: ["1,a,p", "2,a,p", "3,a,p"], 2: ["1,b,p"], 3: ["1,c,p", "2,a,q"], 5: ["4,a,p"], 7: ["1,d,r"]}


def declare(site, *more, retain="3d", v="v", w="w", kind="Varchar", pattern="incremental"):
    """Files have the fields id, v and w, of which the group maps `more` besides id and v."""
    return site.declare(
        source("t", "id:Integer", "v", w, **({"retain": retain} if retain else {})),
        model("Thing", "*Id:Integer", f"V:{kind}", *(each.title() for each in more), loadingPattern=pattern),
        group(
            "things",
            "id>Thing.Id",
            v if isinstance(v, dict) else f"{v}>Thing.V",
            *(f"{each}>Thing.{each.title()}" for each in more),
            source="t",
        ),
    )


def deliver(site, number, *rows, **more):
    return site.deliver(number, *rows, header="id,v,w", **more)


def sealed(site, **more):
    """Return a site whose deliveries before the 4th are sealed."""
    declare(site, **more)
    for number, rows in ROWS.items():
        deliver(site, number, *rows)
    return site.load()

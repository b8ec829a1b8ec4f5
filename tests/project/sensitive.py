"""A project with a sensitive field, and what a check shows of it."""

from tests.harness import group, model, secret, source


def with_secret(site, field="v"):
    site.declare(
        source("t", "id", secret("v"), "w"),
        model("Thing", "*Id", "V", "W"),
        group("t", "id>Thing.Id", f"{field}>Thing.V", "w>Thing.W"),
    )
    return site.deliver(1, "1,hush,plain", header="id,v,w")


def sampled(site, sql):
    site.write("checks/all.yaml", {"name": "look", "sql": sql})
    site.run()
    site.command("check")
    return site.rows("SELECT sample_rows FROM dwa.check_results ORDER BY started_at DESC")[0][0]

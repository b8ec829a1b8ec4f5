"""Projects with very many, or very long, descriptions."""

from tests.harness import problems, source


def test_more_comments_than_one_commit_takes_all_arrive(site):
    def described(text):
        return source("t", *({"fieldKey": f"f{n}", "description": f"{text} {n}"} for n in range(250)))

    query = "SELECT count(*) FROM duckdb_columns() WHERE table_name = 't' AND comment = '{} ' || column_name[2:]"
    for text in ("One", "Two"):
        assert site.declare(described(text)).load().rows(query.format(text)) == [(250,)]


def test_a_text_that_aliases_multiply_is_refused(site):
    fields = "".join(f"- {{fieldKey: f{n}, description: *a}}\n" for n in range(100))
    site.write("sources/t.yaml", f"name: t\npath: t.csv\ndescription: &a {'x' * 250_000}\nfields:\n{fields}")
    assert "expands to more than" in problems(site)[0]

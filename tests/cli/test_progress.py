"""Long work shows its rows and the time left, in a terminal only. Time stands still here unless a test moves it."""

import re
from contextlib import contextmanager
from dataclasses import replace
from threading import Event, Thread

import pytest

from dwa_core.cli import terminal
from dwa_core.cli.terminal import LiveLines
from dwa_core.ledger.services import Observer
from dwa_core.warehouse.meters import Meter
from tests.harness import group, model, source


class Screen:
    """Plays standard error as a terminal would."""

    def __init__(self, capsys):
        self._capsys, self._lines, self.time = capsys, [""], 0
        self.live = LiveLines(lambda: self.time)

    def at(self, time):
        self.time = time
        self.live.draw()
        for part in re.split(r"(\r\x1b\[K|\x1b\[A|\x1b\[\?7[lh]|\n)", self._capsys.readouterr().err):
            if part == "\n":
                self._lines.append("")
            elif part == "\x1b[A":
                assert self._lines.pop() == ""
            elif not part.startswith("\x1b[?"):
                self._lines[-1] = "" if part == "\r\x1b[K" else self._lines[-1] + part
        return list(filter(None, self._lines))


@pytest.fixture
def screen(capsys, monkeypatch):
    monkeypatch.setattr(LiveLines, "_tick", lambda _: None)
    return Screen(capsys)


class Watching(Observer):
    """Keeps each meter as it was when its work ended."""

    def __init__(self):
        self.meters = []

    @contextmanager
    def working(self, activity):
        yield (meter := Meter(activity, is_watched=True))
        self.meters.append(replace(meter, share=meter.gauge() if meter.gauge else meter.share))

    def of(self, words):
        return [each for each in self.meters if words in each.activity]


def test_the_time_left_counts_down_from_the_last_step_and_is_dropped_once_it_has_run_out(screen):
    with screen.live.showing(meter := Meter("reading a\x1b[2J")):
        assert screen.at(0.9) == []
        assert screen.at(2) == ["reading a\\x1b[2J … 2 s"]
        meter.activity, meter.rows, meter.share = "reading a", 250_000, 0.25
        assert screen.at(60) == ["reading a … 250,000 rows, 60 s, about 3 min left"]
        assert screen.at(230) == ["reading a … 250,000 rows, 4 min, about 10 s left"]
        assert screen.at(241) == ["reading a … 250,000 rows, 4 min"]
    assert screen.at(242) == []


def test_work_side_by_side_has_a_line_each_and_other_output_stays_above(screen):
    def load():
        with screen.live.showing(Meter("loading b", rows=5, expected_seconds=10)):
            started.set()
            done.wait(60)

    started, done = Event(), Event()
    with screen.live.showing(Meter("deploying")), screen.live.showing(Meter("running m")):
        (thread := Thread(target=load)).start()
        started.wait(60)
        lines = ["running m … 4 s", "loading b … 5 rows, 4 s, about 6 s left"]
        assert screen.at(4) == lines
        with screen.live.cleared():
            print("loaded a", file=terminal.sys.stderr)
        assert screen.at(4) == ["loaded a", *lines]
        done.set()
        thread.join()
    assert screen.at(5) == ["loaded a"]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_progress(site, monkeypatch, is_terminal):
    showing = LiveLines.showing

    @contextmanager
    def drawn(live, meter):
        with showing(live, meter):
            yield
            live.draw()

    monkeypatch.setattr(LiveLines, "showing", drawn)
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: is_terminal, raising=False)
    result = site.simple().deliver(1, "1,a", "2,b").command("run")
    assert ("loading things … 2 rows" in result.stderr, bool(result.stderr)) == (is_terminal, is_terminal)
    assert "…" not in result.stdout


def test_reading_counts_rows_and_a_load_is_expected_to_take_as_long_as_the_last_of_its_size(site, monkeypatch):
    monkeypatch.setattr("dwa_core.load.pace._FEWEST_ROWS", 2)
    monkeypatch.setattr("dwa_core.publish.progress._BYTES_TO_FOLLOW", 0)
    site.recorder = seen = Watching()
    site.simple().deliver(1, "1,a", "2,b").deliver(2, "3,c").load()
    ((seconds,),) = site.table("dwa.runs", "seconds")
    site.deliver(3, *(f"{number},x" for number in range(6))).load()
    assert [(each.rows, each.share) for each in seen.of("publishing t")] == [(3, 1), (6, 1)]
    assert [(each.rows, each.expected_seconds) for each in seen.of("loading")] == [
        (3, None),
        (6, pytest.approx(2 * float(seconds))),
    ]


def test_many_small_loads_are_counted_together(site, monkeypatch):
    monkeypatch.setattr("dwa_core.runtime.backlog._FEWEST", 3)
    monkeypatch.setattr("dwa_core.runtime.embedded.shares_nothing", lambda *_: False)
    site.recorder, names = Watching(), "abcd"
    site.declare(
        [source(name, "id") for name in names],
        [model(name, "*Id") for name in names],
        [group(name, f"id>{name}.Id") for name in names],
    )
    for name in names:
        site.deliver(1, "1", header="id", name=name)
    assert [(each.activity, each.share) for each in site.load().recorder.of(" of ")] == [
        ("3 of 4 sources read", 0.75),
        ("3 of 4 groups loaded", 0.75),
    ]
